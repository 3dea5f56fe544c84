# The viewer and the command line, for a machine with no torch. tools/build_conda_package builds it.
package:
  name: stepscope-viewer
  version: ${{ env.get("STEPSCOPE_VERSION") }}

source:
  path: ../..

build:
  number: 0
  script:
    env:
      CCACHE_DIR: ${{ env.get("CCACHE_DIR") }}
      CCACHE_COMPILERCHECK: content
    content:
      - cmake -S . -B build/conda -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=$PREFIX -DCMAKE_BUILD_TYPE=Release
        -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DSTEPSCOPE_CAPTURE=OFF
      - cmake --build build/conda --parallel $CPU_COUNT --target stepscope stepscope-viewer
      - cmake --install build/conda

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - ccache
    - cmake >=3.25
    - flatbuffers 25.*
    - ninja
    - pkg-config
  host:
    - cli11 2.*
    - cppzmq 4.11.*
    - flatbuffers 25.*
    - fmt
    - graphviz 14.*
    - libgl-devel
    - libhwy 1.4.*
    - nlohmann_json 3.*
    - qt6-main 6.12.*
    - simdjson 4.*
    - xxhash 0.8.*
    - zeromq 4.3.*
    - zlib
    - zstd 1.5.*
  run:
    - fonts-conda-forge

tests:
  - package_contents:
      bin: [stepscope, stepscope-viewer]
      files:
        - share/applications/stepscope.desktop
        - share/icons/hicolor/scalable/apps/stepscope.svg
        - share/mime/packages/stepscope.xml
  - script:
      - stepscope report tests/e2e/captures/version_2
      - stepscope screenshot tests/e2e/captures/version_2 --view lineage -o lineage.png
      - test -s lineage.png
    files:
      source: [tests/e2e/captures/]

about:
  summary: The window of Stepscope, a live profiler for PyTorch training
