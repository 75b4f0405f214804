"""What holds for every reader, whatever befalls a log."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from outputs import IOR, LLAMA_BENCH, NCCL, SAMPLES, fio_json, pytest_benchmark

from benchbase.metrics.readers import READERS, find_reader
from benchbase.metrics.readers.parsing import Invocation, Unreadable
from benchbase.metrics.reading import Reading

each_reader = pytest.mark.parametrize("reader", READERS)
quickly = settings(max_examples=25)
UNRELATED = [
    "",
    "12345",
    "2024 10 3",
    "3.14",
    "8 2 nodes are up",
    "read 100 files",
    "Copy: 3 files",
    "Finished step 3",
    "Running set_up.",
    "# Size of the job: small",
    "Job began: yesterday",
    "Mon Mar  2 10:00:00 UTC 2026",
    "real\t0m1.002s",
    "+ ./benchmark --size 4",
    "  warning: the clock is skewed",
    "[INFO] loading, please wait",
    "[node1:4711] 3 more processes have sent help",
    "srun: error: task 3 of another step: err=5",
    "ERROR: ld.so: cannot preload x.so: ignored.",
    "|   0  NVIDIA H100   On | 00000000:18:00.0 Off |   0 |",
    "=" * 72,
    "-" * 72,
    "{'loss': 1.5}",
    '{"note": <not JSON>}',
    'log {"event": "start"}',
]
# These are whole documents, so they may stand around the tool's own but not inside it.
OTHERS_JSON = ['{"event": "start", "data": {}}', '{"context": {}, "results": []}', '[{"a": 1}]']


@each_reader
def test_output_cut_anywhere_fails_or_has_lost_nothing(reader):
    text, read = SAMPLES[reader][0], find_reader(reader).read
    whole = read(text)
    for end in range(len(text)):
        try:
            reading = read(text[:end], Invocation(reader, ""))
        except Unreadable as error:
            assert reader in str(error)
        else:
            assert reading == whole, text[:end]


@each_reader
@quickly
@given(st.data())
def test_unrelated_lines_change_nothing(reader, data):
    text, read = SAMPLES[reader][0], find_reader(reader).read
    lines = text.splitlines()
    for line in data.draw(st.lists(st.sampled_from(UNRELATED), min_size=4, max_size=12)):
        lines.insert(data.draw(st.integers(0, len(lines))), line)
    around = st.lists(st.sampled_from(UNRELATED + OTHERS_JSON), max_size=3)
    assert read("\n".join([*data.draw(around), *lines, *data.draw(around), ""])) == read(text)


# Where each sample has a digit of its headline.
DIGITS = {
    "nccl-tests": "41.00",
    "osu": "9000.75",
    "stream": "14000.4",
    "hpl": "5.0020",
    "fio": "25.6",
    "iperf3": "9.31",
    "ior": "700.00     800.00",
    "nvbandwidth": "13.40",
    "vllm": "512.25",
    "guidellm": '"mean": 160',
    "llama-bench": "310.50",
    "hyperfine": '"mean": 0.2',
    "pytest-benchmark": "0.25",
    "pyperf": "3.0",
    "google-benchmark": '"real_time": 2',
}


@each_reader
@quickly
@given(st.lists(st.integers(1, 9), min_size=2, max_size=4, unique=True), st.data())
def test_a_log_of_several_launches_gives_each_one_s_result(reader, digits, data):
    old = DIGITS[reader]
    launches = [SAMPLES[reader][0].replace(old, f"{old[:-1]}{digit}") for digit in digits]
    between = st.lists(st.sampled_from(UNRELATED + OTHERS_JSON), max_size=3)
    log = "\n".join(line for launch in launches for line in [*data.draw(between), launch])
    outcomes = [result.outcome for result in find_reader(reader).results(log)]
    assert outcomes == [find_reader(reader).read(launch) for launch in launches]


@each_reader
def test_a_launch_that_was_cut_off_costs_only_itself(reader):
    text = SAMPLES[reader][0]
    lines = text.splitlines(keepends=True)
    log = f"{text}\n{''.join(lines[: len(lines) * 2 // 3])}{text}"
    outcomes = [result.outcome for result in find_reader(reader).results(log)]
    assert [isinstance(outcome, Reading) for outcome in outcomes] == [True, False, True]
    assert outcomes[0] == outcomes[2] == find_reader(reader).read(text)


def with_pytest(tests):
    report = json.loads(pytest_benchmark({f"{n}": value for n, value in tests}))
    for benchmark, (n, _) in zip(report["benchmarks"], tests, strict=True):
        benchmark |= {"name": f"test_{n % 2}", "fullname": f"file{n}.py::test_{n % 2}"}
    return json.dumps(report)


def with_llama_bench(tests):
    head, rule, *_, closing = LLAMA_BENCH.splitlines()
    rows = [
        f"| model {n % 2} | 1.00 GiB | 1 B | CPU | {2 + n // 4} | tg{1 + n // 2 % 2} | {value}.00 |"
        for n, value in tests
    ]
    return "\n".join([head, rule, *rows, closing])


def with_nvbandwidth(tests):
    matrix = (
        "Running host_{}.\nmemcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n 0  {}.00\nSUM a 1\n"
    )
    return "".join(matrix.format(*test) for test in tests)


def with_ior(tests):
    rows = [f"write 9.00 1.00 {value}.00 1.00 1.00 0 4 3 {4096 << n}\n" for n, value in tests]
    return IOR[: IOR.index("write ")] + "".join(rows) + IOR[IOR.index("Finished") :]


def with_nccl(tests):
    rows = [f"1024 1 int{8 << n} sum -1 9.00 9.00 {value}.00 0 9 9 9 0\n" for n, value in tests]
    return NCCL[: NCCL.index("           8  ")] + "".join(rows) + NCCL[NCCL.index("# Out of") :]


# Each writes the output of some tests, from their numbers and their values.
WRITERS = {
    "pytest-benchmark": with_pytest,
    "llama-bench": with_llama_bench,
    "nvbandwidth": with_nvbandwidth,
    "ior": with_ior,
    "nccl-tests": with_nccl,
    "fio": lambda tests: fio_json(
        *((f"job{n}", at, value, {"bs": f"{4 + n % 2}k"}) for at, (n, value) in enumerate(tests))
    ),
    "hyperfine": lambda tests: json.dumps(
        {"results": [{"command": f"run {n}", "mean": value} for n, value in tests]}
    ),
    "pyperf": lambda tests: json.dumps(
        {
            "benchmarks": [
                {"metadata": {"name": f"b{n}"}, "runs": [{"values": [v]}]} for n, v in tests
            ]
        }
    ),
    "google-benchmark": lambda tests: json.dumps(
        {"context": {}, "benchmarks": [{"name": f"BM_{n}", "real_time": v} for n, v in tests]}
    ),
}


def by_identity(reading):
    return {quantity.identity: quantity.value for quantity in reading.metrics.values()}


@pytest.mark.parametrize("reader", WRITERS)
@quickly
@given(st.lists(st.integers(0, 7), min_size=2, max_size=6, unique=True), st.data())
def test_a_test_keeps_its_value_as_others_are_added_and_reordered(reader, numbers, data):
    tests = [(number, 100 + number) for number in numbers]
    fewer = data.draw(st.permutations(tests))[: data.draw(st.integers(1, len(tests)))]
    before, after = (find_reader(reader).read(WRITERS[reader](some)) for some in (fewer, tests))
    assert by_identity(before).items() <= by_identity(after).items()
    assert len(by_identity(after)) == len(after.metrics) and after.headline_is_arbitrary
    assert after.sizes.items() <= before.sizes.items()
    assert after.sizes == before.sizes or after.sizes_are_partial


def test_tests_that_nothing_tells_apart_are_not_known_by_their_position():
    def twins(*values):
        text = WRITERS["hyperfine"]([(0, value) for value in values])
        return by_identity(find_reader("hyperfine").read(text))

    assert twins(1, 5) == twins(5, 1)
    assert not twins(5).keys() & twins(1, 5).keys()
