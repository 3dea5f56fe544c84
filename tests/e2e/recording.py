"""Runs real scripts under capture, and reads the captures back through the command line."""

import csv
import functools
import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PATIENCE_S = 240
BUILD = Path(shutil.which("stepscope") or "").parent.parent
# What a CUDA build of torch is told on a machine without a GPU.
NO_DRIVER = "GPU work is not recorded: there is no NVIDIA driver here; install one to train on a GPU"
NEEDS_TWO_PROFILERS = pytest.mark.skipif(sys.version_info < (3, 12), reason="3.11 serves only one profiler")
PRELUDE = """
import json, sys
import torch
import torch.nn.functional as F
from torch import nn
torch.set_num_threads(1)
torch.manual_seed(0)
"""


def run(*command, check=True, **options):
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert result.returncode == 0 or not check, result.stderr
    return result


def write_script(folder, *parts, name="train.py"):
    path = folder / name
    path.write_text(PRELUDE + "".join(textwrap.dedent(part) for part in parts))
    return path


def own_lines(stderr):
    """What the script wrote, without Stepscope's lines."""
    return [line for line in stderr.splitlines() if not line.startswith("stepscope: ")]


def counts(totals):
    return {total["name"]: total["count"] for total in totals}


class Recording:
    def __init__(self, path, result=None):
        self.path = path
        self.result = result

    @property
    def printed(self):
        """The JSON on the script's last line."""
        return json.loads(self.result.stdout.splitlines()[-1])

    @functools.cached_property
    def report(self):
        return json.loads(run("stepscope", "report", self.path, "--json").stdout)

    @property
    def process(self):
        (process,) = self.report["processes"]
        return process

    def parameters(self, model=None):
        return {each["path"]: each for each in self.process["parameters"] if model in (None, each["model"])}

    def modules(self, model=None):
        return {each["path"]: each for each in self.process["modules"] if model in (None, each["model"])}

    @functools.cached_property
    def _rows(self):
        output = self.path.with_suffix(".csv")
        run("stepscope", "export", self.path, "-o", output)
        with output.open(newline="") as file:
            return list(csv.DictReader(file))

    def spans(self, **columns):
        return [row for row in self._rows if all(row[key] == str(value) for key, value in columns.items())]


def record_command(folder, *command, options=(), **run_options):
    path = folder / "run.stepscope"
    return Recording(path, run("stepscope", "run", "--no-gui", "-o", path, *options, *command, **run_options))


def record(folder, *parts, arguments=(), **options):
    return record_command(folder, write_script(folder, *parts), *arguments, **options)
