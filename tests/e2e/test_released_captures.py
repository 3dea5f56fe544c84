"""Real captures that earlier releases recorded, beside the reports that those releases gave."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from recording import Recording, run

CAPTURES = Path(__file__).with_name("captures")


def with_keys_of(old, new):
    """`new` without the keys that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: with_keys_of(old[key], new[key]) for key in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(with_keys_of, old, new))
    return new


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", ["version_1", "version_2"])
def test_each_version_opens_whole_and_reports_the_same(tmp_path, name, packed):
    source = shutil.copytree(CAPTURES / name, tmp_path / name)
    if packed:
        run("stepscope", "export", source, "-o", source := tmp_path / "packed.stepscope")
    released = json.loads(gzip.decompress((CAPTURES / f"{name}.report.json.gz").read_bytes()))
    del released["not_checked"]  # It lists today's rules.
    assert with_keys_of(released, Recording(source).report) == released

    (accumulation,) = Recording(source).spans(kind="backward_node", parameter="0.weight", step=3)
    assert accumulation["input_storage_ids"] == str(
        Recording(source).parameters()["0.weight"]["gradient_storage_id"]
    )

    run("stepscope", "export", source, "-o", tmp_path / "kept.npy", "--parameter", "0.weight", "--step", "2")
    norm = Recording(source).parameters()["0.weight"]["gradient_norms"]["2"]
    assert np.linalg.norm(np.load(tmp_path / "kept.npy")) == pytest.approx(norm)
