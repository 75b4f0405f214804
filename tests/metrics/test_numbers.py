import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchbase.metrics.numbers import UnreadableNumber, in_match
from benchbase.metrics.units import converted, direction_of, nature_of

NUMBER = r"([0-9.]+)"


def read(line, pattern, units="", decimal=None):
    return in_match(re.search(pattern, line), units, decimal)


@pytest.mark.parametrize(
    ("line", "pattern", "units", "value"),
    [
        ("write: IOPS=28.8k, BW=112MiB/s", f"IOPS={NUMBER}", "", 28_800),
        ("write: IOPS=28.8k, BW=112MiB/s", r"IOPS=([^,]+)", "IOPS", 28_800),
        ("write: IOPS=28.8k, BW=112MiB/s", f"IOPS={NUMBER}k", "kIOPS", 28.8),
        ("time_lookup 900±5μs", NUMBER, "ms", 0.9),
        ("time 1.80 ± 0.01 s", NUMBER, "ms", 1800),
        ("time 900 +- 5 us", NUMBER, "ms", 0.9),
        ("time (900 +/- 5) us", NUMBER, "ms", 0.9),
        ("time (9.0 ± 0.1)e2 us", NUMBER, "ms", 0.9),
        ("time 900(5) us", NUMBER, "ms", 0.9),
        ("score 900 ±(99.9%) 5.5 us/op", NUMBER, "ms", 0.9),
        ("time 1.8 ms ± 5 us", NUMBER, "ms", 1.8),
        ("time 900 ± 2%", NUMBER, "ms", 900),
        ("rate 1.2±0.1k", NUMBER, "", 1200),
        ("rate 1.2k ± 0.1k ops/s", NUMBER, "ops/s", 1200),
        ("rtt min/avg/max = 100/200/300 us", r"= \d+/(\d+)", "ms", 0.2),
        ("step 3/10 [eta 5 s]", NUMBER, "", 3),
        ("lat 12 IOPS 300", NUMBER, "ms", 12),
        ("lat 12 tokens/s: 300", NUMBER, "ms", 12),
        ("rate 1.2M/s", NUMBER, "items/s", 1.2e6),
        ("rate 1.2Gi/s", NUMBER, "MiB/s", 1228.8),
        ("rate 112M", NUMBER, "MiB/s", 112),
        ("rate 1.5 M items/s", NUMBER, "items/s", 1.5e6),
        ("rate 1.5 Mops/s", NUMBER, "ops/s", 1.5e6),
        ("rate 2k tokens/s", NUMBER, "tokens/s", 2000),
        ("384 2 4645.37 8.1261e+03", rf"\S+ \S+ \S+ {NUMBER}", "", 8126.1),
        ("t = 1.5D-03", NUMBER, "", 0.0015),
        ("bench: 18,794.12 ns/iter", f"bench: {NUMBER}", "ns", 18_794.12),
        ("bench: 18,794.12 ns/iter", f"{NUMBER} ns", "us", 18.79412),
        ("bench: 18.794,12 ns", NUMBER, "", 18_794.12),
        ("n 1_000_000", r"(\d+)", "", 1e6),
        ("n 18\u202f794.5", r"(\d+)", "", 18_794.5),
        ("took 1.25 ms", r"(\d+) ms", "ms", 1.25),
        ("took 123 ms", r".*(\d+) ms", "ms", 123),
        ("took .5 s", r"(\d+) s", "s", 0.5),
        ("took ......5 s", r"(\d+) s", "s", 5),
        ("gain = -5.5", NUMBER, "", -5.5),
        ("gain = \u22125.5", r"= (\S+)", "", -5.5),
        ("run-5", NUMBER, "", 5),
        ("write,100,200", r"write,(\d+)", "", 100),
        ("write,100,200", r"^[^,]*,[^,]*,([^,]*)", "", 200),
        ("run_100_200", r"run_(\d+)_", "", 100),
        ("rank 3:45", r"3:(\d+)", "", 45),
        ("real\t1m2.500s", rf"m{NUMBER}s", "s", 62.5),
        ("real\t1m2.500s", r"real\s+(\S+)", "ms", 62_500),
        ("wall clock: 1:02.50", f"clock: {NUMBER}", "s", 62.5),
        ("wall clock: 1:02:03", r"clock: (\S+)", "s", 3723),
        ("mean: 1.25 ms", NUMBER, "us", 1250),
        ("mean: 950\u00b5s", r"mean: (\S+)", "ms", 0.95),
        ("Latency 1.50m", NUMBER, "s", 90),
        ("mean: 2 min", NUMBER, "s", 120),
        ("avg 12.5 min 10 max 15", NUMBER, "ms", 12.5),
        ("avg 12.5 min=10", NUMBER, "ms", 12.5),
        ("time 12.5 M=4096", NUMBER, "ms", 12.5),
        ("took 12 ms: fine", NUMBER, "s", 0.012),
        ("934 Mbits/sec", NUMBER, "Gbit/s", 0.934),
        ("8 Gbps", NUMBER, "GB/s", 1),
        ("1.5 GiB/s", NUMBER, "MiB/s", 1536),
        ("1.5 TFLOPS", NUMBER, "GFLOP/s", 1500),
        ("120 requests per minute", NUMBER, "req/s", 2),
        ("2.5s/it", NUMBER, "it/s", 0.4),
        ("4it/s", NUMBER, "ms/it", 250),
        ("clat (msec): min=1, avg=1.25", f"avg={NUMBER}", "us", 1250),
        ("lat (usec) : 100=0.01%", f"={NUMBER}", "%", 0.01),
        ("12 requests failed", NUMBER, "", 12),
        ("300 K", NUMBER, "K", 300),
        ("load 93%", r"load (\S+)", "", 93),
    ],
)
def test_the_whole_number_in_the_rules_units(line, pattern, units, value):
    assert read(line, pattern, units).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("line", "pattern", "units", "problem"),
    [
        ("1,234 ns", NUMBER, "", "ambiguous"),
        ("12,5 ns", NUMBER, "", "ambiguous"),
        ("10,20,30", NUMBER, "", "not one number"),
        ("1.2.3", r"(\d+)", "", "not one number"),
        ("0x1F", r"(\d+)", "", "not one number"),
        ("12/20", r"(\S+)", "", "not a finite number"),
        ("1e999", NUMBER, "", "not a finite number"),
        ("28.8m", NUMBER, "", "several meanings"),
        ("12 ms", NUMBER, "MB/s", "cannot be converted from ms to MB/s"),
        ("12 req/s", NUMBER, "ms", "cannot be converted"),
        ("12****", NUMBER, "", "secret"),
    ],
)
def test_what_cannot_be_known_is_refused(line, pattern, units, problem):
    with pytest.raises(UnreadableNumber, match=problem):
        read(line, pattern, units)


def test_the_decimal_mark_can_be_stated():
    assert [read("1,234 ns", NUMBER, decimal=mark).value for mark in ".,"] == [1234, 1.234]


def test_without_units_of_its_own_a_rule_takes_those_that_are_printed():
    assert read("mean: 950 us", NUMBER)[:2] == (950, "us")
    assert read("Mean TTFT (ms):   44.5", NUMBER)[:2] == (44.5, "ms")
    assert read("wait (ms): 1, requests: 9", r"requests: (\d+)")[:2] == (9, "")


@given(
    st.floats(1e-9, 1e12),
    st.sampled_from(["{:.6e}", "{:,.3f}", "{:.4f}", "{:_.2f}", "{!r}"]),
    st.sampled_from([r"= ([0-9.]+)", r"= (\d)", r"(\d+) end", r".*(\d+)", r"= (\S+)"]),
)
def test_any_part_of_a_number_gives_all_of_it(value, style, pattern):
    text = style.format(value)
    assert read(f"x = {text} end", pattern).value == float(text.replace(",", ""))


@given(st.text("0123456789.,:eEkMms/- _", max_size=14), st.sampled_from(["", "ms", "MB/s"]))
def test_any_text_is_read_or_refused(text, units):
    try:
        assert abs(read(f"x {text}", r"x (.*)", units).value) < float("inf")
    except UnreadableNumber as error:
        assert str(error)


@given(st.permutations(["ns", "us", "ms", "s", "min"]), st.floats(1e-3, 1e6))
def test_conversions_go_there_and_back(units, value):
    assert converted(converted(value, *units[:2]), *units[1::-1]) == pytest.approx(value)


@pytest.mark.parametrize(
    ("name", "units", "nature", "better"),
    [
        ("v", "ms", "time", "lower"),
        ("v", "ns/iter", "time", "lower"),
        ("v", "Seconds", "time", "lower"),
        ("v", "tokens/GPU/s", "rate", "higher"),
        ("v", "Tflops", "rate", "higher"),
        ("latency", "", "time", "lower"),
        ("latency", "cycles", None, "lower"),
        ("meanTTFT", "", "time", "lower"),
        ("step_ms", "", "time", "lower"),
        ("p99", "", "time", "lower"),
        ("p99", "frames/s", "rate", "higher"),
        ("items_per_s", "", "rate", "higher"),
        ("time_speedup", "", None, None),
        ("memory", "GB/s", "rate", "higher"),
        ("memory_peak", "MiB", None, "lower"),
        ("learning_rate", "", None, None),
        ("timeouts", "", None, None),
    ],
)
def test_what_a_metric_is(name, units, nature, better):
    assert (nature_of(name, units), direction_of(name, units)) == (nature, better)


@pytest.mark.parametrize(
    ("line", "pattern", "units", "expected"),
    [
        ("rate: 900.5 [Kbytes/sec] received", r"rate: ([\d.]+)", "MB/s", 0.9005),
        ("took 2500 (ms)", r"took (\d+)", "s", 2.5),
        ("took 12 (min) 15 (max)", r"took (\d+)", "s", 12),
        ("took 1 day, 2:03:04", r"took (\d+)", "s", 93784),
        ("took 1-02:03:04", r"took (\d+)", "s", 93784),
        ("took 1d 2h", r"took (\d+)", "s", 93600),
        ("speed 1 234 567 tok/s", r"speed (\d+)", "tok/s", 1234567),
        ("times 12 345 ms", r"times (\d+) \d+", "ms", 12),
    ],
)
def test_units_in_brackets_days_and_spaced_thousands(line, pattern, units, expected):
    assert in_match(re.search(pattern, line), units, None).value == pytest.approx(expected)
