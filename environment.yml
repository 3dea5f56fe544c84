# Everything that Stepscope needs to build, test and lint. `./dev` installs it.
name: stepscope
channels:
  - conda-forge
dependencies:
  # Build
  - cxx-compiler=2.0
  - cmake>=3.25
  - ninja
  - ccache
  - pkg-config
  # Training
  - python=3.12
  - pytorch-cpu=2.13
  - torchvision=0.28
  - numpy=2
  # Libraries
  - qt6-main=6.12
  - libgl-devel
  - zeromq=4.3
  - cppzmq=4.11
  - zstd=1.5
  - flatbuffers=25
  - libhwy=1.4
  - xxhash=0.8
  - cli11=2
  - graphviz=14
  - fmt
  - nlohmann_json=3
  - simdjson=4
  - zlib
  # CUPTI's headers and those that they include. The library itself is loaded at run time, from torch's copy.
  - cuda-cupti-dev=12.9
  - cuda-cudart-dev_linux-64=12.9
  - cuda-crt-dev_linux-64=12.9
  - fonts-conda-forge
  # Tests, benchmarks and linters
  - gtest=1.18
  - benchmark=1.9
  - pytest
  - pytest-xdist
  - clang-tools=22
  - clang-22  # The built-in headers, such as stddef.h, that clang-tidy needs.
  - clang-format=22
  - compiler-rt22  # libFuzzer
  - openssh
  - asyncssh  # A server for it that needs no account of its own.
  - ruff
  - mypy
