"""A copy from `cmake --install`, which compiles the shim on first use."""

import configparser
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from recording import BUILD, PATIENCE_S, Recording, run, write_script

TRAIN = """
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    model(torch.ones(4)).sum().backward()
    optimizer.step()
print("trained")
"""
COMPILING = "stepscope: compiling the capture for torch"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a prefix")
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder


class User:
    def __init__(self, prefix, folder):
        self.program = prefix / "bin" / "stepscope"
        self.folder = folder
        self.cache = folder / "cache"
        self.script = write_script(folder, TRAIN)
        self.variables = {**os.environ, "STEPSCOPE_CACHE": str(self.cache), "PYTHONPATH": ""}
        self.runs = 0

    def command(self):
        self.runs += 1
        return [self.program, "run", "--no-gui", "-o", self.folder / f"{self.runs}.stepscope", self.script]

    def train(self):
        result = run(*self.command(), env=self.variables)
        assert result.stdout == "trained\n"
        return Recording(self.folder / f"{self.runs}.stepscope", result)

    def use_compiler(self, body):
        """One that passes for a compiler of C++20, and does this with the shim."""
        program = self.folder / "compiler"
        program.write_text(f"#!/bin/bash\n[[ $* != *-fsyntax-only* ]] || exit 0\n{body}\n")
        program.chmod(0o755)
        self.variables["CXX"] = str(program)

    def use_quick_compiler(self):
        built = BUILD / "python" / "stepscope" / "libstepscope_torch.so"
        self.use_compiler(f'echo >>"{self.folder}/compiled"; cp "{built}" "${{@: -1}}"')

    def compilations(self):
        return (self.folder / "compiled").read_text().count("\n")


@pytest.fixture
def user(prefix, tmp_path):
    return User(prefix, tmp_path)


def test_the_first_run_compiles_and_the_second_needs_no_compiler(user):
    first = user.train()
    assert COMPILING in first.result.stderr
    assert "stepscope: ready after" in first.result.stderr
    user.use_compiler("exit 1")
    second = user.train()
    assert COMPILING not in second.result.stderr
    assert first.process["steps"] == second.process["steps"] == 3
    assert first.parameters()["weight"]["gradient_norms"] == {"0": 2, "1": 4, "2": 6}


def test_another_build_of_torch_gets_a_shim_of_its_own(user):
    user.use_quick_compiler()
    user.train()
    user.script = user.folder / "upgraded.py"
    user.script.write_text("import torch\n")
    (user.folder / "site").mkdir()
    (user.folder / "site" / "sitecustomize.py").write_text(
        "import sys, types, runpy\n"
        f"version = runpy.run_path({str(BUILD / 'python/stepscope/_built_for_torch.py')!r})\n"
        "sys.modules['torch.version'] = types.SimpleNamespace(**{**version, 'git_version': 'abcdef0123'})\n"
    )
    result = run(*user.command(), env={**user.variables, "PYTHONPATH": str(user.folder / "site")})
    assert COMPILING in result.stderr
    assert user.compilations() == len(list(user.cache.glob("shims/*"))) == 2


def test_a_cached_shim_that_was_cut_short_is_compiled_again(user):
    user.use_quick_compiler()
    user.train()
    (shim,) = user.cache.glob("shims/*/*.so")
    os.truncate(shim, 10_000)
    assert user.train().process["steps"] == 3
    assert user.compilations() == 2


def test_of_processes_that_start_together_one_compiles(user):
    user.use_quick_compiler()
    started = [subprocess.Popen(user.command(), env=user.variables) for _ in range(2)]
    assert [each.wait(PATIENCE_S) for each in started] == [0, 0]
    assert [Recording(path).process["steps"] for path in user.folder.glob("*.stepscope")] == [3, 3]
    assert user.compilations() == 1


def test_a_cache_that_cannot_be_written(user):
    user.use_quick_compiler()
    user.cache.write_text("a file is in the way")
    recording = user.train()
    assert "so every run compiles; set STEPSCOPE_CACHE" in recording.result.stderr
    assert recording.process["steps"] == 3


def test_a_compiler_that_fails_leaves_training_alone_and_the_doctor_explains(user):
    user.use_compiler('echo "shim.cpp:1: error: planted" >&2; exit 1')
    stderr = user.train().result.stderr
    assert "not recording:" in stderr
    assert "could not compile the capture for this torch (shim.cpp:1: error: planted)" in stderr
    doctor = run(user.program, "doctor", check=False, env={**user.variables, "TMPDIR": str(user.folder)})
    assert doctor.returncode == 2
    assert COMPILING in doctor.stderr
    (failure,) = [line for line in doctor.stdout.splitlines() if line.startswith("FAILED")]
    assert "error: planted" in failure
    assert "another compiler in CXX" in failure


def test_the_processes_of_a_run_do_not_each_try_a_compiler_that_fails(user):
    user.use_compiler(f'echo >>"{user.folder}/compiled"; exit 1')
    thrice = "for i in 1 2 3; do python train.py; done"
    result = run(user.program, "run", "--", "sh", "-c", thrice, cwd=user.folder, env=user.variables)
    assert result.stdout == "trained\n" * 3
    assert user.compilations() == 1
    user.use_quick_compiler()
    assert user.train().process["steps"] == 3


def test_a_shim_that_others_could_have_written_is_not_loaded(user):
    user.use_quick_compiler()
    user.train()
    (folder,) = user.cache.glob("shims/*")
    folder.chmod(0o777)
    assert "others can write there" in user.train().result.stderr
    assert user.compilations() == 2


def test_the_viewers_own_command_passes_a_run_on_to_the_copy_that_python_has(user):
    (user.folder / "viewer" / "bin").mkdir(parents=True)
    user.program = shutil.copy(user.program, user.folder / "viewer" / "bin")
    assert "install Stepscope beside torch, with pip" in user.train().result.stderr
    user.variables["PYTHONPATH"] = str(BUILD / "python")
    assert user.train().process["steps"] == 3


def test_a_package_for_another_python(user, tmp_path):
    copy = shutil.copytree(user.program.parents[1], tmp_path / "copy")
    (native,) = copy.rglob("_native.*.so")
    native.rename(native.with_name("_native.cpython-399-x86_64-linux-gnu.so"))
    user.program = copy / "bin" / "stepscope"
    assert (
        f"is for another Python than {os.path.dirname(sys.executable)}/python" in user.train().result.stderr
    )


def test_the_desktop_entry_opens_the_type_that_captures_have(prefix):
    entries = configparser.ConfigParser(interpolation=None)
    entries.read(prefix / "share/applications/stepscope.desktop")
    entry = entries["Desktop Entry"]
    (kind,) = ElementTree.parse(prefix / "share/mime/packages/stepscope.xml").getroot()
    assert entry["MimeType"] == kind.get("type") + ";"
    assert (prefix / f"share/icons/hicolor/scalable/apps/{entry['Icon']}.svg").exists()
    assert "stepscope" in run(prefix / "bin" / entry["Exec"].split()[0], "--help").stdout

    magic = kind.find("{*}magic/{*}match").get("value").encode().decode("unicode_escape").encode("latin-1")
    packed = prefix / "packed.stepscope"
    run("stepscope", "export", os.path.join(os.path.dirname(__file__), "captures/version_2"), "-o", packed)
    assert packed.read_bytes().startswith(magic)
