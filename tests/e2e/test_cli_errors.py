"""The command line on a synthetic capture and on bad input: one clear line, and nothing lost."""

import csv
import json
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

READERS = {
    "view": [],
    "report": ["report"],
    "autograd": ["autograd", "--step", "0"],
    "pack": ["export", "-o", "out.stepscope"],
    "csv": ["export", "-o", "out.csv"],
    "screenshot": ["screenshot", "-o", "out.png"],
}


def stepscope(*words, program="stepscope", stdout=subprocess.PIPE, **variables):
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in displays} | variables
    return subprocess.run(
        [program, *words], stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment, timeout=120
    )


def write_capture(*words):
    writer = Path(shutil.which("stepscope")).parents[1] / "test-bin" / "write_synthetic_capture"
    subprocess.run([writer, *words], check=True)


def assert_refused(result, *phrases):
    assert result.returncode == 2, result
    assert not result.stdout
    (line,) = result.stderr.splitlines()
    assert line.startswith("stepscope: ")
    assert "; " in line, "an error names a cause and a remedy"
    for phrase in phrases:
        assert phrase in line


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Two ranks of 12 steps, of which 0 to 5 and 10 are detailed."""
    path = tmp_path_factory.mktemp("capture") / "run.stepscope"
    write_capture(path, "12", "2")
    return path


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (random.Random(1).randbytes(5000), "not a Stepscope capture"),
        (b"\x89SSF\x01", "cut off"),
    ],
    ids=["missing", "empty", "foreign", "cut in its first frame"],
)
def test_an_unreadable_source_is_refused_and_leaves_no_output(reader, content, phrase):
    if content is not None:
        Path("bad.stepscope").write_bytes(content)
    assert_refused(stepscope(*READERS[reader], "bad.stepscope"), "bad.stepscope", phrase)
    assert {path.name for path in Path().iterdir()} <= {"bad.stepscope"}


@pytest.mark.parametrize("reader", ["view", "report"])
def test_a_dead_address_is_refused(reader):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Socket paths must be short.
        assert_refused(stepscope(*READERS[reader], f"ipc://{folder}/gone"), "no run is listening")


def test_a_newer_format_is_refused():
    write_capture("newer.stepscope", "2", "1", "--newer-format")
    assert_refused(stepscope("report", "newer.stepscope"), "newer")


def test_a_cut_off_capture_warns_and_shows_what_it_holds(capture):
    whole = capture.read_bytes()
    Path("cut.stepscope").write_bytes(whole[: len(whole) // 2])
    result = stepscope("report", "cut.stepscope", "--json")
    report = json.loads(result.stdout)
    assert result.returncode == 0
    assert "warning: the capture is cut off" in result.stderr
    assert report["complete"] is False
    assert {"kind": "cut_off", "count": 1} in report["repairs"]
    assert all(0 < process["steps"] < 12 for process in report["processes"])


@pytest.mark.parametrize(
    "words",
    [
        ["--no-such-option"],
        ["report"],
        ["report", "a", "--no-such-option"],
        ["autograd", "a"],
        ["autograd", "a", "--step", "first"],
        ["export", "a"],
        ["screenshot", "a", "-o", "a.png", "--theme", "pink"],
        ["a", "report", "b"],
    ],
    ids=" ".join,
)
def test_bad_usage_points_to_the_help(words):
    assert_refused(stepscope(*words), "--help")


def test_a_name_cannot_put_escape_codes_in_an_error():
    assert_refused(stepscope("report", "a\x1b[2J\nb"), r"a\x1b[2J\x0ab")


@pytest.mark.parametrize(
    "command",
    ["run", "report", "autograd", "lineage", "export", "diff", "screenshot", "keys", "serve", "doctor"],
)
def test_every_command_has_examples_of_its_own(command):
    examples = stepscope(command, "--help").stdout.partition("Examples:\n")[2].splitlines()
    assert {line.split()[1] for line in examples} == {command}


def test_help_and_version():
    assert "stepscope run train.py" in stepscope("--help").stdout
    assert "--force" in stepscope("export", "--help").stdout
    result = stepscope("--version")
    assert (result.returncode, result.stdout.split()[0]) == (0, "stepscope")


def test_autograd_prints_a_detailed_step_and_names_the_nearest_otherwise(capture):
    result = stepscope("autograd", capture, "--step", "10", "--rank", "1")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("Executing: VarMeanBackward0 with grad_outputs: [None,f32[]]\n")
    assert_refused(stepscope("autograd", capture, "--step", "7"), "light step", "nearest detailed step is 5")
    assert_refused(stepscope("autograd", capture, "--step", "12"), "nearest detailed step is 10")
    assert_refused(stepscope("autograd", capture, "--step", "-1"), "nearest detailed step is 0")
    assert_refused(stepscope("autograd", capture, "--step", "0", "--rank", "2"), "rank 0, rank 1")


def test_a_packed_copy_reports_the_same_and_is_not_counted_twice(capture):
    assert stepscope("export", capture, "-o", "copy.stepscope").returncode == 0
    original = stepscope("report", capture, "--json").stdout
    assert [process["rank"] for process in json.loads(original)["processes"]] == [0, 1]
    assert stepscope("report", "copy.stepscope", "--json").stdout == original
    assert stepscope("report", capture, "copy.stepscope", "--json").stdout == original


def test_the_csv_has_every_span_in_time_order_with_its_links(capture):
    assert stepscope("export", capture, "-o", "spans.csv").returncode == 0
    rows = list(csv.DictReader(Path("spans.csv").read_text().splitlines()))
    processes = json.loads(stepscope("report", capture, "--json").stdout)["processes"]
    assert len(rows) == sum(process["spans"] for process in processes)
    assert rows == sorted(rows, key=lambda row: int(row["begin_ns"]))

    step = [row for row in rows if (row["rank"], row["step"]) == ("0", "10")]
    node = next(row for row in step if row["name"] == "MmBackward0")
    forward = next(row for row in step if row["span_id"] == node["forward_span_id"])
    assert (node["forward_name"], node["module"], forward["name"]) == ("aten::mm", "head", "aten::mm")
    assert forward["inputs"] == "f32[16, 32], f32[100, 32]"
    tied = next(parameter for parameter in processes[0]["parameters"] if parameter["aliases"])
    assert forward["input_tensor_ids"].split()[1] == str(tied["tensor_id"])
    accumulation = next(row for row in step if row["parameter"] == tied["path"] and row["inputs"])
    assert accumulation["input_tensor_ids"] == str(tied["gradient_tensor_id"])


@pytest.mark.parametrize("output", ["out.stepscope", "out.csv", "out.json.gz"])
def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_one(capture, output):
    Path(output).write_text("precious")
    assert_refused(stepscope("export", capture, "-o", output), "already exists", "--force")
    assert_refused(stepscope("export", "missing", "-o", output, "--force"), "does not exist")
    assert Path(output).read_text() == "precious"
    assert stepscope("export", capture, "-o", output, "--force").returncode == 0
    assert Path(output).read_bytes() != b"precious"


@pytest.mark.parametrize("output", ["absent/out.stepscope", "absent/out.csv", "absent/out.json"])
def test_an_unwritable_output_is_refused(capture, output):
    assert_refused(stepscope("export", capture, "-o", output), "cannot write " + output)


def test_a_full_standard_output_is_an_error(capture):
    with Path("/dev/full").open("w") as full:
        assert_refused(stepscope("report", capture, stdout=full), "cannot write")


def test_unknown_endings_are_refused(capture):
    assert_refused(stepscope("export", capture, "-o", "out.txt"), ".json.gz, .csv or .npy")
    assert_refused(stepscope("export", capture, "-o", "out.json", "--step", "3"), "choose a tensor")
    assert_refused(stepscope("screenshot", capture, "-o", capture), ".png")


def test_the_window_needs_a_display(capture):
    assert_refused(stepscope(capture), "no display", "stepscope report")


def test_the_viewer_is_looked_for_beside_the_program_and_then_on_path(capture):
    alone = Path(shutil.copy(shutil.which("stepscope"), ".")).resolve()
    assert_refused(stepscope(capture, program=alone, QT_QPA_PLATFORM="offscreen", PATH=""), "not installed")
    assert stepscope("screenshot", capture, "-o", "real.png", program=alone).returncode == 0

    Path("stepscope-viewer").write_text('#!/bin/sh\necho "$QT_QPA_PLATFORM" "$@"\n')
    Path("stepscope-viewer").chmod(0o755)
    result = stepscope("screenshot", capture, "-o", "a.png", "--theme", "dark", "--step", "0", program=alone)
    assert result.stdout == f"offscreen --screenshot a.png --theme dark --step 0 {capture}\n"
