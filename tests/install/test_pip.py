"""Run by tools/check_install, with the Python of an environment that pip has just given Stepscope."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import stepscope
from recording import Recording, run, write_script

PACKAGE = Path(stepscope.__file__).parent
PROGRAM = Path(sys.executable).with_name("stepscope")
EXAMPLE = Path(__file__).parents[2] / "examples" / "libtorch_mlp.cpp"
TRAIN = """
model = nn.Linear(4, 1)
model(torch.ones(4)).sum().backward()
torch.optim.SGD(model.parameters(), lr=0.1).step()
"""
OF_EVERY_SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z))\.so")


def test_it_needs_no_library_that_a_bare_system_lacks():
    assert PACKAGE.is_relative_to(sys.prefix)
    for binary in (PACKAGE / "bin/stepscope", *PACKAGE.rglob("*.so")):
        for name, path in re.findall(r"(\S+) => (.+?)(?: \(0x.*)?$", run("ldd", binary).stdout, re.M):
            is_carried = Path(path).resolve().is_relative_to(PACKAGE.parent.resolve())
            assert is_carried or OF_EVERY_SYSTEM.match(name), f"{binary} needs {path}"


def test_the_core_exports_only_its_own_symbols():
    symbols = run("nm", "-D", "--defined-only", "-j", PACKAGE / "lib/libstepscope_core.so").stdout.split()
    assert "ss_start" in symbols
    assert [name for name in symbols if "zmq" in name or "__cxa" in name] == []


def test_the_doctor_finds_nothing():
    assert "3 steps" in run(PROGRAM, "doctor").stdout


def test_an_environment_that_is_not_activated(tmp_path):
    script = write_script(tmp_path, TRAIN)
    run(PROGRAM, "run", "-o", "run.stepscope", script, cwd=tmp_path, env={**os.environ, "PATH": os.defpath})
    assert Recording(tmp_path / "run.stepscope").parameters()["weight"]["gradient_norms"] == {"0": 2}


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([PROGRAM, "--help"], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert result.stderr == b""


def test_a_cpp_program_finds_the_package(tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "assertions.cpp").write_text("#ifdef NDEBUG\n#error they are off\n#endif\n")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(Example CXX)
        find_package(Stepscope 0.1 REQUIRED)
        add_executable(example {EXAMPLE.name} assertions.cpp)
        target_link_libraries(example PRIVATE Stepscope::capture)
    """)
    places = [f"-DCMAKE_PREFIX_PATH={stepscope.cmake_prefix_path}", f"-DPython_EXECUTABLE={sys.executable}"]
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", *places)
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)
    run(tmp_path / "build" / "example", cwd=tmp_path)
    (capture,) = tmp_path.glob("*.stepscope")
    assert Recording(capture).process["steps"] > 0
