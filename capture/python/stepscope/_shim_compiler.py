"""Compiles the shim against the torch that is loaded."""

import contextlib
import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from stepscope._installation import PREFIX, SHIM_SOURCES
from stepscope._progress import Progress
from stepscope._torch_build import CudaFiles, TorchFiles

# RecordFunction has a member that depends on NDEBUG, and torch is built with it.
_FLAGS = [
    "-std=c++20",
    "-O2",
    "-DNDEBUG",
    "-w",
    "-fPIC",
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
]
# Never unloaded: torch keeps its callbacks and its allocator.
_LINK_FLAGS = ["-shared", "-Wl,-z,nodelete", "-ldl", "-pthread"]
_PROBE = b"#include <span>\nstd::span<int> probe;\n"
_PATIENCE_S = 900


def _compilers() -> Iterator[list[str]]:
    """Those that know C++20, the user's choice first."""
    conda = f"{sys.prefix}/bin/{platform.machine()}-conda-linux-gnu-c++"
    tried = set()
    for name in (os.environ.get("CXX", ""), "c++", "g++", shlex.quote(conda), "/usr/bin/c++", "clang++"):
        with contextlib.suppress(OSError, ValueError, IndexError, subprocess.SubprocessError):
            words = shlex.split(name)
            identity = (os.path.realpath(shutil.which(words[0]) or words[0]), *words[1:])
            if identity not in tried:
                tried.add(identity)
                probe = [*words, "-std=c++20", "-fsyntax-only", "-x", "c++", "-"]
                subprocess.run(probe, input=_PROBE, capture_output=True, check=True, timeout=_PATIENCE_S)
                yield words


def _arguments(files: TorchFiles, cuda: CudaFiles | None, output: Path) -> list[str]:
    """One translation unit, since nearly all the time goes into torch's headers."""
    sources = sorted(SHIM_SOURCES.glob("capture/torch/*.cpp"))
    includes = [files.include, files.include / "torch/csrc/api/include"]
    libraries = [PREFIX / "lib/libstepscope_core.so", *files.libraries]
    flags = [*_FLAGS, f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}", f"-I{SHIM_SOURCES}"]
    if cuda:
        sources.append(SHIM_SOURCES / "capture/torch_cuda/cuda.cpp")
        includes += cuda.includes
        libraries += cuda.libraries
        flags += ["-DSTEPSCOPE_TORCH_CUDA", f"-DSTEPSCOPE_CUDA_MAJOR={cuda.major_version}"]
    whole = output.with_name("shim.cpp")
    whole.write_text("".join(f'#include "{source.relative_to(SHIM_SOURCES)}"\n' for source in sources))
    flags += [f"-isystem{folder}" for folder in includes]
    return [*flags, str(whole), *map(str, libraries), *_LINK_FLAGS, "-o", str(output)]


def _run(command: list[str], log: Path, progress: Progress) -> bool:
    with log.open("w", errors="replace") as file:
        print(shlex.join(command), file=file, flush=True)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file) as compiler:
            try:
                for _ in range(_PATIENCE_S):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        return compiler.wait(timeout=1) == 0
                    progress.update()
                print(f"error: it took more than {_PATIENCE_S} s", file=file)
                return False
            finally:
                compiler.kill()


def _first_error(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()[1:]
    line = next((each for each in lines if "error" in each), lines[-1] if lines else "it gave no reason")
    return line.strip().removeprefix(f"{SHIM_SOURCES}/")[:200]


def compile_shim(
    files: TorchFiles, cuda: CudaFiles | None, output: Path, log: Path, progress: Progress
) -> None:
    """Raises ImportError with the cause and the remedy."""
    arguments = _arguments(files, cuda, output)
    failure = "found no compiler for C++20; install g++ 12 or later, or name one in CXX"
    for compiler in _compilers():
        progress.begin()
        if not _run([*compiler, *arguments], log, progress) or not output.exists():
            raise ImportError(
                f"{compiler[0]} could not compile the capture for this torch ({_first_error(log)}); "
                f"see {log}, and try a newer Stepscope, or another compiler in CXX"
            )
        try:
            ctypes.CDLL(str(output))
            return
        except OSError as error:  # Such as from a compiler that is newer than this process's C++ library.
            if "failed to map segment" in str(error):
                raise ImportError(
                    f"no code may run from {log.parent}; set STEPSCOPE_CACHE elsewhere"
                ) from None
            failure = f"what {compiler[0]} compiled does not load ({error}); name another compiler in CXX"
    raise ImportError(failure)
