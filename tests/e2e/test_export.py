"""Chrome JSON and capture files, written from captures and from traces, and read back."""

import gzip
import json
import os
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from recording import BUILD, record, run

TRACES = Path(__file__).resolve().parents[3] / "shared" / "traces"
SAMPLES = sorted(
    path.name
    for path in TRACES.glob("*")
    if path.is_dir() or (".json" in path.name and path.name != "expected.json")
)

TRAINING = """
    import pretend_gpu, stepscope
    gpu = pretend_gpu.Gpu()
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Sequential(nn.Linear(8, 1)))
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(4):
        optimizer.zero_grad()
        with stepscope.span('a "quoted" \\\\ name\\n'):
            loss = model(torch.cat([torch.randn(4, 8), torch.randn(2, 8)]).clone()).sum()
        gpu.memory(pretend_gpu.ALLOCATED, 512, 4096 * (step + 1))
        loss.backward()
        optimizer.step()
    gpu.synchronize()
"""


def report_of(source):
    return json.loads(run("stepscope", "report", source, "--json").stdout)


def read_strictly(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
    return json.loads(text, parse_float=Decimal, parse_constant=refuse)


def exported(source, output, *options):
    run("stepscope", "export", source, "-o", output, *options)
    return output


def in_any_order(value):
    """Lists that follow IDs follow the order of the file."""
    if isinstance(value, dict):
        return {key: in_any_order(member) for key, member in value.items()}
    return sorted(map(in_any_order, value), key=str) if isinstance(value, list) else value


def columns(rows, *keys):
    return sorted(tuple(row[key] for key in keys) for row in rows)


def assert_rows_nest(events):
    open_ends = {}
    for span in sorted((each for each in events if each["ph"] == "X"), key=lambda s: (s["ts"], -s["dur"])):
        ends = open_ends.setdefault((span["pid"], span["tid"]), [])
        while ends and ends[-1] <= span["ts"]:
            ends.pop()
        assert not ends or span["ts"] + span["dur"] <= ends[-1], span
        ends.append(span["ts"] + span["dur"])


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    search_path = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parent / "gpu")])
    return record(tmp_path_factory.mktemp("export"), TRAINING, env=os.environ | {"PYTHONPATH": search_path})


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    """Of 12 steps, of which 0 to 5 and 10 are detailed."""
    path = tmp_path_factory.mktemp("ranks") / "run.stepscope"
    run(BUILD / "test-bin" / "write_synthetic_capture", path, 12, 2)
    return path


def test_a_capture_reads_back_with_its_operators_kernels_modules_steps_and_memory(recording, tmp_path):
    before = recording.process
    report = report_of(exported(recording.path, tmp_path / "out.json.gz"))
    (after,) = report["processes"]
    assert report["complete"] and report["repairs"] == []
    assert before["kernels"] and after["kernels"] == before["kernels"]
    for key in ("idle_us", "compute_us", "non_compute_us"):
        assert after["gpu"][key] == before["gpu"][key]
    after["ranges"] = [each for each in after["ranges"] if not each["name"].startswith("ProfilerStep#")]
    for key, fields in {
        "ops": ("name", "count", "total_us"),
        "ranges": ("name", "count", "total_us"),
        "ops_by_shape": ("name", "count"),
        "modules": ("model", "path", "class", "calls", "forward_us"),
        "step_history": ("duration_us", "live_bytes", "peak_bytes"),
    }.items():
        assert columns(after[key], *fields) == columns(before[key], *fields), key
    assert after["memory"]["peak_bytes"] == before["memory"]["peak_bytes"]


def test_the_events_are_those_that_torch_profiler_would_write(recording, tmp_path):
    events = read_strictly(exported(recording.path, tmp_path / "out.json"))["traceEvents"]
    assert_rows_nest(events)
    spans = {(each["pid"], each["tid"], each["ts"]): each for each in events if each["ph"] == "X"}
    ends = {}
    for flow in (each for each in events if each["ph"] in "sf"):
        ends.setdefault((flow["cat"], flow["id"]), []).append(spans[flow["pid"], flow["tid"], flow["ts"]])
    arrows = {(category, start["name"], end["name"]) for (category, _), (start, end) in ends.items()}
    assert ("fwdbwd", "aten::addmm", "AddmmBackward0") in arrows
    launches = [pair for (category, _), pair in ends.items() if category == "ac2g"]
    assert {"kernel", "gpu_memcpy"} <= {work["cat"] for _, work in launches}
    assert all(call["args"]["correlation"] == work["args"]["correlation"] for call, work in launches)

    cat = next(each for each in events if each["name"] == "aten::cat")["args"]
    assert (cat["Input Dims"], cat["Input type"]) == ([[[4, 8], [2, 8]]], ["TensorList"])
    assert cat["Output Dims"] == [[6, 8]] and "train.py(" in cat["Call stack"]
    on_device = [
        each["args"] for each in events if each["name"] == "[memory]" and each["args"]["Device Type"]
    ]
    assert [each["Total Allocated"] for each in on_device] == [512, 1024, 1536, 2048]


def test_each_rank_gets_a_file_and_light_steps_are_marked(two_ranks, tmp_path):
    result = run("stepscope", "export", two_ranks, "-o", tmp_path / "out.json")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.json", "out.rank1.json"]
    assert "out.rank1.json" in result.stderr
    assert columns(report_of(tmp_path)["processes"], "rank", "steps") == [(0, 12), (1, 12)]
    assert (
        '"rank": 1' in (tmp_path / "out.rank1.json").read_text()
    )  # As Holistic Trace Analysis looks for it.
    events = read_strictly(tmp_path / "out.json")["traceEvents"]
    assert_rows_nest(events)
    assert next(each for each in events if each["name"] == "ProfilerStep#7")["args"]["Detail"] == "light"
    assert any(each["name"] == "no operators: light steps" for each in events)

    (tmp_path / "out.json").unlink()
    refused = run("stepscope", "export", two_ranks, "-o", tmp_path / "out.json", check=False)
    assert "out.rank1.json already exists" in refused.stderr and not (tmp_path / "out.json").exists()
    assert read_strictly(exported(two_ranks, tmp_path / "out.json", "--rank", 1))["distributedInfo"] == {
        "rank": 1
    }


def test_a_mended_trace_exports_as_valid_json_and_is_saved_with_its_repairs(tmp_path):
    broken = tmp_path / "broken.json"
    broken.write_bytes(
        b'{"traceEvents": [\n'
        b'{"ph": "X", "cat": "cpu_op", "name": "say "hi" \xff", "pid": 0, "tid": 7, "ts": -1.5, "dur": 9},\n'
        b'{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 2.001, "dur": 1,\n'
        b' "args": {"device": 0, "stream": 7, "occupancy": nan, "grid": [1, 2, 3]}},\n'
        b'{"ph": "X", "cat": "cpu_op", "name": "cut'
    )
    report = report_of(broken)
    assert len(report["repairs"]) > 2 and not report["complete"]
    saved = exported(broken, tmp_path / "saved.stepscope")
    assert report_of(saved) == report
    assert report_of(exported(saved, tmp_path / "again.stepscope")) == report

    events = read_strictly(exported(saved, tmp_path / "out.json"))["traceEvents"]
    operator, kernel = (each for each in events if each["ph"] == "X")
    assert operator["name"].startswith('say "hi" ') and operator["ts"] == Decimal("-1.5")
    assert kernel["ts"] == Decimal("2.001") and kernel["args"]["grid"] == [1, 2, 3]
    assert kernel["pid"] != operator["pid"]
    assert all(each["args"].get("name") != "" for each in events if each["ph"] == "M")  # For Perfetto.
    refused = run("stepscope", "export", saved, "-o", tmp_path / "out.npy", "--parameter", "w", check=False)
    assert "holds no tensor values" in refused.stderr


def test_the_csv_has_the_spans_of_the_gpu_too(recording):
    assert len(recording.spans(kind="kernel")) == sum(each["count"] for each in recording.process["kernels"])
    assert recording.spans(kind="runtime_call") and recording.spans(kind="copy")


@pytest.mark.skipif(not TRACES.is_dir(), reason=f"{TRACES} is absent")
@pytest.mark.parametrize("name", SAMPLES or ["none"])
def test_a_real_trace_reads_back_with_the_same_report(name, tmp_path):
    before = report_of(TRACES / name)
    assert report_of(exported(TRACES / name, tmp_path / "saved.stepscope")) == before

    folder = tmp_path / "chrome"
    folder.mkdir()
    exported(TRACES / name, folder / "out.json")
    after = report_of(folder)
    shutil.rmtree(folder)
    assert in_any_order(after["findings"]) == in_any_order(before["findings"])
    # The export has today's categories, numbers for all rows, and a proper end.
    # Its collectives are plain spans.
    differing = {"trace", "threads", "collectives"} | (
        set() if before["complete"] else {"ended", "duration_us"}
    )
    for original, copy in zip(before["processes"], after["processes"], strict=True):
        for key in original.keys() - differing:
            assert in_any_order(copy[key]) == in_any_order(original[key]), key
