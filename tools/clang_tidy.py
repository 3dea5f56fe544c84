#!/usr/bin/env python3
"""Runs clang-tidy in parallel on a finished Ninja build, and remembers what passed.

A pass holds while the tool, its configuration, the compile command and every included file stay the same.
It does not depend on where the checkout is, so a fresh clone is as quick as the last one.
Sources are first checked several to a text. Only a pass counts from that: a fault is confirmed on its own.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from joined_sources import Joined, Source, groups_of

CLANG_TIDY = ("clang-tidy", "--quiet")


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str = ""  # Empty if nothing compiles the file; clang-tidy then borrows a neighbour's.
    inputs: frozenset[Path] = frozenset()


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def locate(folder: Path, name: str) -> Path:
    return (folder / name).resolve()


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_object(build: Path) -> dict[Path, frozenset[Path]]:
    """What the compiler read for each object file, as Ninja noted it."""
    inputs = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        heading, *names = record.split("\n")
        if heading.endswith("(VALID)"):
            target = locate(build, heading.rpartition(": #deps")[0])
            inputs[target] = frozenset(locate(build, name.strip()) for name in names)
    return inputs


def units_covering(files: set[Path], build: Path) -> list[Unit]:
    """The hand-written sources that are or include one of the files, those that read the most first."""
    inputs = inputs_by_object(build)
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = Unit(
            locate(build, entry["file"]),
            entry["command"],
            inputs.get(locate(build, entry["output"]), frozenset()),
        )
        if unit.inputs & files and not unit.source.is_relative_to(build):
            units.append(unit)
    units += [Unit(file) for file in sorted(files.difference(*(unit.inputs for unit in units)))]
    return sorted(units, key=lambda unit: -len(unit.inputs))


def pass_name(unit: Unit, tool_version: str) -> str:
    configurations = (folder / ".clang-tidy" for folder in unit.source.parents)
    files = unit.inputs | {path for path in configurations if path.exists()}
    lines = [tool_version, *CLANG_TIDY, unit.command, *(f"{path} {digest_of(path)}" for path in files)]
    portable = sorted(line.replace(str(Path.cwd()), "<root>") for line in lines)
    return hashlib.sha256("\n".join(portable).encode()).hexdigest()


def check(unit: Unit, build: Path, note: Path) -> bool:
    result = subprocess.run(
        [*CLANG_TIDY, "-p", str(build), str(unit.source)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    passed = result.returncode == 0
    name = os.path.relpath(unit.source)
    print(
        f"clang-tidy: {name} passed" if passed else f"clang-tidy: {name} FAILED\n{result.stdout}", flush=True
    )
    if passed and unit.command:
        note.touch()
    return passed


def check_together(units: list[Unit], build: Path, notes: dict[Unit, Path]) -> int:
    """Returns how many have faults."""
    if len(units) <= 2:
        return [check(unit, build, notes[unit]) for unit in units].count(False)
    joined = Joined([Source(unit.source, unit.command) for unit in units])
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=build) as file:
        file.write(joined.text)
        file.flush()
        options = ["--config-file=.clang-tidy", "--checks=-readability-duplicate-include"]
        command = [*CLANG_TIDY, *options, file.name, "--", *joined.flags, "-ferror-limit=0"]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    errors = re.findall(r"^(.*?):(\d+):\d+: error: (.*)", result.stdout, re.MULTILINE)
    blamed = {joined.source_at(int(line)) for path, line, _ in errors if path == file.name}
    suspects = [unit for unit in units if unit.source in blamed]
    rest = [unit for unit in units if unit.source not in blamed]
    if result.returncode != 0 and not (suspects and rest):
        return sum(check_together(half, build, notes) for half in (units[::2], units[1::2]))
    faults = [check(unit, build, notes[unit]) for unit in suspects].count(False)
    # A text that does not compile is not checked in full, and a header's fault may be anyone's.
    if any(path != file.name or "clang-diagnostic-error" in message for path, _, message in errors):
        return faults + check_together(rest, build, notes)
    for unit in rest:
        notes[unit].touch()
        print(f"clang-tidy: {os.path.relpath(unit.source)} passed", flush=True)
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Run it in the root of the checkout.")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    version = output_of(CLANG_TIDY[0], "--version")
    units = units_covering({file.resolve() for file in arguments.files}, build)
    notes = {unit: arguments.cache / pass_name(unit, version) for unit in units}
    due = [unit for unit in units if not notes[unit].exists()]
    by_source = {Source(unit.source, unit.command): unit for unit in due}
    groups = [[by_source[source] for source in group] for group in groups_of(by_source)]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        failures = sum(pool.map(lambda group: check_together(group, build, notes), groups))
    print(f"clang-tidy: checked {len(due)}, unchanged {len(units) - len(due)}, with faults {failures}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
