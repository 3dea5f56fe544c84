"""Keeps one compiled shim for each build of torch. Of the ranks that start together, only one compiles."""

import atexit
import contextlib
import fcntl
import hashlib
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from stepscope._installation import SHIM_SOURCES
from stepscope._progress import Progress
from stepscope._torch_build import TorchFiles, build_name
from stepscope._warning import warn_once

_LIBRARY = "libstepscope_torch.so"
_LOCK_PATIENCE_S = 900


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _key(files: TorchFiles) -> str:
    """The compiler is no part of it, so that a node without one can use what a login node compiled."""
    facts: list[object] = [build_name(vars(torch.version)), platform.machine()]
    facts += [(each.stat().st_size, int(each.stat().st_mtime)) for each in files.libraries]
    facts += [_digest(each.read_bytes()) for each in sorted(SHIM_SOURCES.rglob("*")) if each.is_file()]
    return _digest(repr(facts).encode())[:16]


def _cache_folder() -> Path:
    if chosen := os.environ.get("STEPSCOPE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute() / "stepscope"


def _is_whole(folder: Path) -> bool:
    """Loading a library that was cut short would kill the process."""
    try:
        return (folder / "sha256").read_bytes() == _digest((folder / _LIBRARY).read_bytes()).encode()
    except OSError:
        return False


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "lock").touch()
        return folder
    except OSError as error:
        warn_once(f"cannot write {folder} ({error.strerror}), so every run compiles; set STEPSCOPE_CACHE")
    spare = tempfile.mkdtemp(prefix="stepscope-shim-")
    atexit.register(shutil.rmtree, spare, ignore_errors=True)
    return Path(spare)


@contextlib.contextmanager
def _turn(folder: Path, progress: Progress) -> Iterator[bool]:
    """Gives whether it had to wait. Where locks do not work everyone compiles, which is only wasteful."""
    has_waited = False
    with (folder / "lock").open("a") as lock:
        while progress.elapsed_s() < _LOCK_PATIENCE_S:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                has_waited = True
                progress.begin()
                time.sleep(0.2)
            except OSError:
                break
        yield has_waited


def _compile_into(folder: Path, files: TorchFiles, progress: Progress) -> None:
    from stepscope._shim_compiler import compile_shim

    (folder / "failure").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, _LIBRARY)
        try:
            compile_shim(files, draft, folder / "compiler.log", progress)
        except ImportError as error:
            (folder / "failure").write_text(str(error))
            raise
        (folder / "sha256").write_text(_digest(draft.read_bytes()))
        draft.replace(folder / _LIBRARY)


def cached_shim() -> Path:
    """Compiles it if need be. Raises ImportError with the cause and the remedy."""
    if not SHIM_SOURCES.is_dir():
        raise ImportError(f"this copy lacks the shim's sources, {SHIM_SOURCES}; install Stepscope again")
    files = TorchFiles.find()
    progress = Progress(f"compiling the capture for torch {torch.version.__version__}, which happens once")
    try:
        folder = _cache_folder() / "shims" / f"torch-{torch.version.__version__}-{_key(files)}"
        if not _is_whole(folder):
            folder = _writable(folder)
            with _turn(folder, progress) as has_waited:
                if has_waited and (folder / "failure").exists():  # The others need not fail one by one.
                    raise ImportError((folder / "failure").read_text())
                if not _is_whole(folder):
                    _compile_into(folder, files, progress)
            progress.end()
    except OSError as error:
        raise ImportError(
            f"cannot compile the capture: {error}; set STEPSCOPE_CACHE to another folder"
        ) from None
    return folder / _LIBRARY
