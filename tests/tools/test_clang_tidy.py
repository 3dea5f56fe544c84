"""The linter's cache must never hide a fault."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif("CONDA_PREFIX" not in os.environ, reason="the linters come from conda-forge")

SCRIPT = Path(__file__).parents[2] / "tools/clang_tidy.py"
FAULT = "inline int* pointer() { return 0; }\n"
FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.25)
        project(Sample CXX)
        set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
        file(CONFIGURE OUTPUT generated.cpp CONTENT "#include <../one.h>\\nint* generated() { return 0; }")
        add_library(sample OBJECT one.cpp two.cpp generated.cpp)
        target_include_directories(sample PRIVATE ${PROJECT_BINARY_DIR})
    """,
    ".clang-tidy": "{Checks: '-*,modernize-use-nullptr', WarningsAsErrors: '*', HeaderFilterRegex: '.*'}",
    "one.h": "typedef int Number;\n",
    "one.cpp": '#include "one.h"\n',
    "two.cpp": f"#ifdef FAULTY\n{FAULT}#endif\n",
}


def create_project(folder):
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    subprocess.run(["cmake", "-G", "Ninja", "-B", "build", "."], cwd=folder, check=True, capture_output=True)
    return folder


def lint(project, *files):
    subprocess.run(["ninja", "-C", "build"], cwd=project, check=True, capture_output=True)
    command = [sys.executable, SCRIPT, "--build", "build", "--cache", project.parent / "cache"]
    result = subprocess.run(
        [*command, *(files or ("one.h", "one.cpp", "two.cpp"))], cwd=project, capture_output=True, text=True
    )
    return result.returncode, result.stdout


@pytest.fixture
def project(tmp_path):
    folder = create_project(tmp_path / "first")
    status, output = lint(folder)
    assert status == 0 and "checked 2, unchanged 0" in output, output
    return folder


def test_a_second_checkout_reuses_the_passes(project):
    status, output = lint(create_project(project.parent / "second"))
    assert status == 0 and "checked 0, unchanged 2" in output


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("one.h", FAULT),
        ("one.cpp", FILES["one.cpp"] + FAULT),
        (".clang-tidy", FILES[".clang-tidy"].replace("nullptr", "using")),
        ("CMakeLists.txt", FILES["CMakeLists.txt"] + "target_compile_definitions(sample PRIVATE FAULTY)"),
    ],
    ids=["header", "source", "configuration", "command"],
)
def test_a_change_is_checked_and_keeps_failing(project, name, text):
    (project / name).write_text(text)
    for _ in range(2):
        status, output = lint(project)
        assert status == 1 and "[modernize-use-" in output


@pytest.mark.parametrize("faulty", [None, 0, 3, 5])
def test_sources_that_are_checked_together_are_blamed_one_by_one(project, faulty):
    names = [f"part{index}.cpp" for index in range(6)]
    for index, name in enumerate(names):
        # Two of them define the same name, so their joined text does not compile.
        own = f"static int number{index % 5}() {{ return 1; }}\n"
        (project / name).write_text(own + (FAULT if index == faulty else ""))
    with (project / "CMakeLists.txt").open("a") as file:
        file.write(f"target_sources(sample PRIVATE {' '.join(names)})")
    status, output = lint(project, *names)
    assert status == (faulty is not None)
    assert [name for name in names if f"{name} passed" not in output] == names[faulty or 0 :][:status]
    assert f"checked {status}, unchanged {6 - status}" in lint(project, *names)[1]


def test_a_file_that_nothing_compiles_is_checked_too(project):
    (project / "loose.cpp").write_text(FAULT)
    status, output = lint(project, "loose.cpp")
    assert status == 1 and "[modernize-use-nullptr" in output
