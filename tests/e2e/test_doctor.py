"""`stepscope doctor` without a GPU, and its GPU checks on the pretend one."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from recording import BUILD, run

PRETEND_DOCTOR = Path(__file__).parent / "gpu" / "pretend_doctor.py"


def doctor(folder, python=None, **variables):
    """The result, and each check's verdict and text by its title."""
    environment = {**os.environ, "TMPDIR": str(folder), **variables}
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        environment.pop(name, None)
    if python is not None:
        (folder / "python").write_text(f"#!/bin/sh\n{python}\n")
        (folder / "python").chmod(0o755)
        environment["PATH"] = f"{folder}:{environment['PATH']}"
    result = run("stepscope", "doctor", check=False, env=environment)
    rows = [re.split(r"  +", line, maxsplit=2) for line in result.stdout.splitlines()]
    return result, {title: (verdict, text) for verdict, title, text in rows}


def verdicts(checks):
    return {title: verdict for title, (verdict, _) in checks.items()}


@pytest.mark.skipif("torch.cuda.is_available()", reason="this machine has one")
def test_a_machine_with_no_gpu_and_no_display_is_healthy(tmp_path):
    result, checks = doctor(tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    expected = {"display": "note", "torch": "ok", "capture": "ok", "CUPTI": "note"}
    expected |= {"CUPTI": "ok", "GPU": "note"} if torch.version.cuda else {}
    expected |= {"Python": "note"} if sys.version_info < (3, 12) else {}
    assert verdicts(checks) == expected
    assert not list(tmp_path.glob("stepscope-doctor-*"))


def test_a_python_without_torch(tmp_path):
    result, checks = doctor(tmp_path, f'exec {sys.executable} -S "$@"')
    assert result.returncode == 2
    assert checks["torch"][0] == "FAILED"
    assert "No module named 'torch'" in checks["torch"][1]


def test_a_build_for_a_torch_with_another_cuda_is_not_loaded(tmp_path):
    package = shutil.copytree(BUILD / "python" / "stepscope", tmp_path / "other" / "stepscope")
    with (package / "_built_for_torch.py").open("a") as file:
        file.write("\ncuda = '12.4'\n")
    python = f'PYTHONPATH={package.parent} exec {sys.executable} "$@"'
    result, checks = doctor(tmp_path, python, STEPSCOPE_CACHE=str(tmp_path))
    assert result.returncode == 2
    assert checks["capture"][0] == "FAILED"
    assert "lacks the shim's sources" in checks["capture"][1]


def test_on_the_pretend_gpu_only_the_planted_fault_fails(tmp_path):
    result, checks = doctor(tmp_path, f'exec {sys.executable} {PRETEND_DOCTOR} "$@"', EVENTS_RUN_FAST_BY="2")
    passed = [title for title, verdict in verdicts(checks).items() if verdict == "ok" and title != "CUPTI"]
    assert passed == [
        *("torch", "capture", "kernels", "records", "clock", "forward", "backward"),
        *("graph replay", "values", "allocator", "torch.profiler", "exit"),
    ], result.stdout
    assert checks["light steps"] == (
        "FAILED",
        "a kernel that outlasted its step took 120.0 ms; CUDA's events say 240.0",
    )
    (kept,) = tmp_path.glob("stepscope-doctor-*")
    assert result.returncode == 2
    assert f"1 check failed; the captures and Python's output are in {kept}" in result.stderr
