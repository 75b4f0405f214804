"""Made-up clusters whose runs are stored as benchbase stores them, and accidents that befall them."""

import json
from dataclasses import dataclass, field

from benchbase.metrics.readers import find_reader
from benchbase.metrics.readers.parsing import Failed, Unreadable
from benchbase.metrics.reading import stored_reading

SIZES = [2**power for power in range(23)]
SCATTER = (1.0, 1.003, 0.997)  # of the repeats


def pytest_benchmark(times):
    tests = [
        {"name": name.rpartition("::")[2], "fullname": name, "stats": {"mean": time, "rounds": 5}}
        for name, time in times.items()
    ]
    return json.dumps({"machine_info": {}, "benchmarks": tests})


def google_benchmark(times):
    rows = [
        {"name": name, "run_type": "iteration", "real_time": time, "time_unit": "s"}
        for name, time in times.items()
    ]
    return json.dumps({"context": {}, "benchmarks": rows})


def hyperfine(times):
    results = [
        {"command": name, "mean": time, "times": [time] * 3, "exit_codes": [0] * 3}
        for name, time in times.items()
    ]
    return json.dumps({"results": results})


def osu(times):
    """Each test is a stretch of the curve. A size without a test is not printed."""
    lines = ["# OSU MPI Allreduce Latency Test v7.4", "# Size       Avg Latency(us)"]
    for position, size in enumerate(SIZES):
        if time := times.get(f"a.py::t{position * 3 // len(SIZES)}"):
            lines.append(f"{size:<10}{time * (200 + size / 100):>18.2f}")
    return "\n".join(lines) + "\n"


TOOLS = {
    "pytest-benchmark": pytest_benchmark,
    "google-benchmark": google_benchmark,
    "hyperfine": hyperfine,
    "osu": osu,
}
KINDS = [*TOOLS, "script"]


@dataclass
class Benchmark:
    kind: str
    times: dict[str, float]  # of each test, in the order in which the tool lists them
    slow_on: dict[str, str] = field(default_factory=dict)  # the test that a node does at half speed
    skipped_on: set[str] = field(default_factory=set)
    cut_on: dict[str, float] = field(default_factory=dict)  # the share of its output that is left
    dropped_on: dict[str, str] = field(default_factory=dict)  # a test that one node lacks


@dataclass
class World:
    benchmarks: dict[str, Benchmark]
    nodes: dict[str, float]  # how long each takes, as a multiple
    unreachable: set[str] = field(default_factory=set)
    share_done: float = 1  # of the jobs, when the time ran out


def healthy(kinds, node_count):
    benchmarks = {
        f"b{number}": Benchmark(kind, {f"a.py::t{test}": 1.0 + test for test in range(3)})
        for number, kind in enumerate(kinds)
    }
    return World(benchmarks, {f"n{node}": 1 + node / 100 for node in range(node_count)})


def _job(benchmark, node, factor):
    """Return a job's verdict, and the events between its start and its end."""
    if node in benchmark.skipped_on:
        return {"status": "skipped", "message": "no GPU"}, []
    times = {
        name: time * factor * (2 if benchmark.slow_on.get(node) == name else 1)
        for name, time in benchmark.times.items()
        if benchmark.dropped_on.get(node) != name
    }
    if benchmark.kind == "script":
        events = [("metric", {"name": n, "value": t, "units": "s"}) for n, t in times.items()]
        is_whole = len(times) == len(benchmark.times) and node not in benchmark.cut_on
        return ({"status": "ok"}, events) if is_whole else ({"status": "failed"}, [])
    text = TOOLS[benchmark.kind](times)
    text = text[: int(len(text) * benchmark.cut_on.get(node, 1))]
    try:
        reading = find_reader(benchmark.kind).read(text)
    except (Unreadable, Failed) as error:
        return {"status": "failed", "message": str(error)}, []
    return {"status": "ok"}, [("reading", stored_reading(reading))]


def store(world, folder, started, kind="run"):
    """Write a run of every benchmark on every node."""
    folder.mkdir(parents=True)
    manifest = {
        "format": 1,
        "run": folder.name,
        "state": "complete",
        "started": started,
        "request": {"each_node": True, "kind": kind},
        "machine": {"host": "login", "cpu": "Test CPU", "cpu_count": 2},
        "environments": {"e": {"python": "3.11.0", "packages": {}}},
        "benchmarks": {},
        "jobs": {},
    }
    planned = [
        (name, node, repeat)
        for repeat in range(len(SCATTER))
        for name in world.benchmarks
        for node in world.nodes
    ]
    for name, benchmark in world.benchmarks.items():
        rules = {test: {"stdout": "x", "units": "s"} for test in benchmark.times}
        entry = {"metrics": rules} if benchmark.kind == "script" else {"command": ["tool"]}
        manifest["benchmarks"][name] = {
            "entry": entry,
            "arguments": [],
            "environment": "e",
            "code": {"hash": "0"},
        }
    for position, (name, node, repeat) in enumerate(planned):
        benchmark, job = world.benchmarks[name], f"{name}.{position}"
        record = {"benchmark": name, "repeat": repeat, "host": node}
        if node in world.unreachable or position >= world.share_done * len(planned):
            manifest["jobs"][job] = record | {"status": "pending"}
            continue
        verdict, events = _job(benchmark, node, world.nodes[node] * SCATTER[repeat])
        manifest["jobs"][job] = record | verdict
        start = {} if benchmark.kind == "script" else {"reader": {"name": benchmark.kind}}
        events = [("start", {"time": 0, **start}), *events]
        events.append(("end", {"time": 1, "return_code": 0, "start_up": {}, **verdict}))
        lines = (json.dumps({"event": event, "data": data}) + "\n" for event, data in events)
        (folder / f"{job}.data").write_text("".join(lines))
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


# An accident is given the world, and the benchmark, test and node that it may befall.


def reorder_tests(world, name, test, node):
    benchmark = world.benchmarks[name]
    benchmark.times = dict(reversed(benchmark.times.items()))


def reorder_benchmarks(world, name, test, node):
    world.benchmarks = dict(reversed(world.benchmarks.items()))


def reorder_nodes(world, name, test, node):
    world.nodes = dict(reversed(world.nodes.items()))


def add_test(world, name, test, node):
    benchmark = world.benchmarks[name]
    benchmark.times = {"a.py::first": 0.01} | benchmark.times


def add_namesake(world, name, test, node):
    benchmark = world.benchmarks[name]
    benchmark.times = {test.replace("a.py", "b.py"): 0.01} | benchmark.times


def add_benchmark(world, name, test, node):
    world.benchmarks = {"new": Benchmark("hyperfine", {"x": 1.0})} | world.benchmarks


def add_node(world, name, test, node):
    world.nodes = {"added": 0.99} | world.nodes


def rename_test(world, name, test, node):
    benchmark = world.benchmarks[name]
    benchmark.times = {f"{key}2" if key == test else key: t for key, t in benchmark.times.items()}


def rename_benchmark(world, name, test, node):
    world.benchmarks[f"{name}-renamed"] = world.benchmarks.pop(name)


def drop_test(world, name, test, node):
    if len(world.benchmarks[name].times) > 1:
        del world.benchmarks[name].times[test]


def drop_test_on_a_node(world, name, test, node):
    world.benchmarks[name].dropped_on[node] = test


def drop_benchmark(world, name, test, node):
    if len(world.benchmarks) > 1:
        del world.benchmarks[name]


def skip(world, name, test, node):
    world.benchmarks[name].skipped_on = set(world.nodes)


def skip_on_a_node(world, name, test, node):
    world.benchmarks[name].skipped_on.add(node)


def cut(world, name, test, node):
    world.benchmarks[name].cut_on[node] = 0.6


def end_the_budget(world, name, test, node):
    world.share_done = 0.4


def lose_a_node(world, name, test, node):
    world.unreachable.add(node)


def forget_a_node(world, name, test, node):
    if len(world.nodes) > 1:
        del world.nodes[node]


HARMLESS = [
    reorder_tests,
    reorder_benchmarks,
    reorder_nodes,
    add_test,
    add_namesake,
    add_benchmark,
    add_node,
]
HARMFUL = [
    rename_test,
    rename_benchmark,
    drop_test,
    drop_test_on_a_node,
    drop_benchmark,
    skip,
    skip_on_a_node,
    cut,
    end_the_budget,
    lose_a_node,
    forget_a_node,
]
