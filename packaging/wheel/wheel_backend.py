"""scikit-build-core, followed by auditwheel, so that every wheel carries the libraries that it needs."""

import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build

build_sdist = build.build_sdist
get_requires_for_build_sdist = build.get_requires_for_build_sdist
get_requires_for_build_wheel = build.get_requires_for_build_wheel
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        name: str = build.build_wheel(scratch, config_settings, metadata_directory)
        options = [
            "--no-update-tags",  # pip refuses a manylinux tag that is newer than the machine that built it.
            "--disable-isa-ext-check",  # Conda's start-up code needs x86-64-v2.
            f"--wheel-dir={wheel_directory}",
        ]
        subprocess.run(
            [sys.executable, "-m", "auditwheel", "repair", *options, Path(scratch, name)], check=True
        )
    return name
