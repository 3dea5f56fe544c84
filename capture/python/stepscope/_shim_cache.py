"""Keeps a compiled shim for each build of torch. Of the processes of one run, only one compiles."""

import atexit
import contextlib
import ctypes
import fcntl
import hashlib
import os
import platform
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from stepscope._installation import SHIM_SOURCES
from stepscope._progress import Progress
from stepscope._torch_build import CudaFiles, TorchFiles, build_name
from stepscope._warning import warn_once

_LOCK_PATIENCE_S = 180  # Its holder may have been stopped.


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _key(files: TorchFiles) -> str:
    """The compiler is no part of it, so that a node without one can use what a login node compiled."""
    facts: list[object] = [build_name(vars(torch.version)), platform.machine()]
    facts += [(each.stat().st_size, int(each.stat().st_mtime)) for each in files.libraries]
    facts += [_digest(each.read_bytes()) for each in sorted(SHIM_SOURCES.rglob("*")) if each.is_file()]
    return _digest(repr(facts).encode())


def _cache_folder() -> Path:
    if chosen := os.environ.get("STEPSCOPE_CACHE"):
        return Path(chosen).absolute()
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(caches, "stepscope") if os.path.isabs(caches) else Path(tempfile.gettempdir(), "stepscope")


def _run_folder() -> str:
    """The private one of `stepscope run`, which lasts as long as the run. Empty without it."""
    return os.environ.get("STEPSCOPE_SOCKETS", "")


def _name_of(library: Path) -> str:
    return f"libstepscope_torch-{_digest(library.read_bytes())}.so"


def _is_trusted(path: Path) -> bool:
    found = path.stat()
    return found.st_uid in (0, os.geteuid()) and not found.st_mode & stat.S_IWOTH


def _load_any(folder: Path) -> Path | None:
    """There are several where nodes of different systems share the cache."""
    with contextlib.suppress(OSError):
        for library in sorted(folder.glob("*.so")):
            with contextlib.suppress(OSError):
                # Loading one that was cut short would kill the process.
                if _is_trusted(folder) and _is_trusted(library) and library.name == _name_of(library):
                    ctypes.CDLL(str(library))
                    return library
    return None


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o755, parents=True, exist_ok=True)
        if not _is_trusted(folder):
            raise OSError(0, "others can write there")
        (folder / "lock").touch()
        return folder
    except OSError as error:
        warn_once(f"cannot use {folder} ({error.strerror}), so every run compiles; set STEPSCOPE_CACHE")
    if _run_folder() and os.path.isdir(_run_folder()):
        spare = Path(_run_folder(), folder.name)
        spare.mkdir(mode=0o700, exist_ok=True)
        return spare
    spare = Path(tempfile.mkdtemp(prefix="stepscope-shim-"))
    atexit.register(shutil.rmtree, spare, ignore_errors=True)
    return spare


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


def _refuse_to_fail_again(folder: Path, has_waited: bool) -> None:
    """Or every rank would, and every worker in every epoch."""
    with contextlib.suppress(FileNotFoundError):
        run, _, message = (folder / "failure").read_text().partition("\n")
        if has_waited or (run and run == _run_folder()):
            raise ImportError(message)


def _compile_into(folder: Path, files: TorchFiles, cuda: CudaFiles | None, progress: Progress) -> Path:
    from stepscope._shim_compiler import compile_shim

    (folder / "failure").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, "libstepscope_torch.so")
        try:
            compile_shim(files, cuda, draft, folder / "compiler.log", progress)
        except ImportError as error:
            (folder / "failure").write_text(f"{_run_folder()}\n{error}")
            raise
        library = folder / _name_of(draft)
        # Over NFS, replacing one that another node has loaded would kill its process.
        if not library.exists() or _name_of(library) != library.name:
            draft.chmod(0o755)
            draft.replace(library)
    return library


def _find_or_compile(files: TorchFiles) -> Path:
    folder = _cache_folder() / "shims" / f"torch-{torch.version.__version__}-{_key(files)}"
    if found := _load_any(folder):
        return found
    try:
        cuda = files.cuda()
    except ImportError as error:
        warn_once(f"kernels, memory and gradients on the GPU are not recorded: {error}")
        cuda, folder = None, folder.with_name(f"{folder.name}-without-cuda")
        if found := _load_any(folder):
            return found
    folder = _writable(folder)
    progress = Progress(f"compiling the capture for torch {torch.version.__version__}, which happens once")
    with _turn(folder, progress) as has_waited:
        found = _load_any(folder)
        if found is None:
            _refuse_to_fail_again(folder, has_waited)
            found = _compile_into(folder, files, cuda, progress)
    progress.end()
    return found


def cached_shim() -> Path:
    """Compiles it if need be. Raises ImportError with the cause and the remedy."""
    if not SHIM_SOURCES.is_dir():
        raise ImportError(f"this copy lacks the shim's sources, {SHIM_SOURCES}; install Stepscope again")
    try:
        return _find_or_compile(TorchFiles.find())
    except OSError as error:
        raise ImportError(f"cannot compile the capture: {error}; set STEPSCOPE_CACHE elsewhere") from None
