"""What the shim must know about the torch that is loaded: which build it is, and where its files are."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import torch

_OLDEST = (2, 8)
_CUDA_TARGETS = ("targets/x86_64-linux", "targets/sbsa-linux")


def build_name(version: Mapping[str, Any]) -> str:
    """From torch/version.py. Conda's builds with and without CUDA have the same version and commit."""
    cuda = f", CUDA {version['cuda']}" if version.get("cuda") else ""
    return f"{version['__version__']} ({version['git_version'][:8]}{cuda})"


def release() -> str:
    """As torch's headers give it: "2.9.0" for "2.9.0a0+git1234". Raises ImportError if it is too old."""
    numbers = re.findall(r"\d+", torch.version.__version__)[:3]
    if tuple(map(int, numbers)) < _OLDEST:
        raise ImportError(f"torch {torch.version.__version__} is too old; Stepscope needs 2.8 or later")
    return ".".join(numbers)


def _folder_with(name: str, folders: Iterable[Path]) -> Path | None:
    return next((folder for folder in folders if (folder / name).exists()), None)


@dataclasses.dataclass(frozen=True)
class CudaFiles:
    major_version: str
    includes: list[Path]
    libraries: list[Path]


@dataclasses.dataclass(frozen=True)
class TorchFiles:
    package: Path
    include: Path
    libraries: list[Path]

    @classmethod
    def find(cls) -> Self:
        """Raises ImportError. They are in the package for pip, and in its prefix for conda."""
        package = Path(torch.__file__).resolve().parent
        roots = [package, *package.parents[3:4]]
        include = _folder_with("ATen/record_function.h", [root / "include" for root in roots])
        lib = _folder_with("libtorch_cpu.so", [root / "lib" for root in roots])
        if include is None or lib is None:
            lacking = "C++ headers" if include is None else "libtorch_cpu.so"
            raise ImportError(f"the torch in {package} has no {lacking}; install it again, whole")
        return cls(package, include, [lib / "libtorch_cpu.so", lib / "libc10.so"])

    def cuda(self) -> CudaFiles | None:
        """None for a torch without CUDA. Raises ImportError."""
        c10_cuda = self.libraries[0].with_name("libc10_cuda.so")
        if torch.version.cuda is None or not c10_cuda.exists():
            return None
        major = torch.version.cuda.partition(".")[0]
        packages = self.package.parent
        # Where pip puts the runtime of CUDA 13 and of 12, then conda's places, then the system's.
        roots = [packages / f"nvidia/cu{major}", packages / "nvidia/cuda_runtime"]
        roots += [prefix / each for prefix in self.package.parents[3:4] for each in (*_CUDA_TARGETS, ".")]
        roots.append(packages / "triton/backends/nvidia")  # It has crt/, which torch's wheels lack.
        roots += [Path(f"/usr/local/cuda-{torch.version.cuda}"), Path("/usr/local/cuda")]
        headers = [root / "include" for root in roots]
        runtime = f"libcudart.so.{major}"
        api = _folder_with("cuda_runtime_api.h", headers)
        crt = _folder_with("crt/host_defines.h", [api, *headers] if api else [])
        lib = _folder_with(runtime, [root / each for root in roots for each in ("lib", "lib64")])
        if api is None or crt is None or lib is None:
            raise ImportError(
                f"CUDA {major}'s runtime lacks its headers or its library; with pip, install triton, "
                "and with conda, cuda-cudart-dev and cuda-crt"
            )
        return CudaFiles(major, [api, crt], [c10_cuda, lib / runtime])
