"""Names from a capture stay text, whatever they hold."""

import csv
import unicodedata
from pathlib import Path

from recording import record_command, run

SCRIPT = Path(__file__).with_name("hostile_names.py")


def test_no_escape_code_or_formula_in_a_name_takes_effect(tmp_path):
    recording = record_command(tmp_path, SCRIPT, "\x1b[2J")
    (parameter,) = recording.parameters()
    of_parameter = ["--parameter", parameter, "--step", "1"]
    outputs = [recording.result.stderr]
    for command, *options in (
        ["report"],
        ["report", "--json"],
        ["report", "--brief"],
        ["diff", recording.path],
        ["lineage", *of_parameter],
        ["lineage", *of_parameter, "--json"],
        ["lineage", "--parameter", parameter[:-1], "--step", "1"],  # Its error offers the nearest names.
    ):
        result = run("stepscope", command, recording.path, *options, check=False)
        outputs.append(result.stdout + result.stderr)
    for output in outputs:
        assert "=1+1<b>" in output
        assert {each for each in output if unicodedata.category(each) in ("Cc", "Cf")} == {"\n"}
        assert not any(line.startswith("end") for line in output.splitlines())

    run("stepscope", "export", recording.path, "-o", tmp_path / "spans.csv")
    with (tmp_path / "spans.csv").open(newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert any(cell.startswith("'=1+1") for cell in cells)
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "@")) or "\x1b" in cell]
