import os

import pytest

from benchbase.analysis.expectations import NodeType, UnusableLimit, limits_for, miss_of


@pytest.mark.parametrize(
    ("value", "units", "better", "limit"),
    [
        (218.5, "GB/s", "higher", None),
        (218.4, "GB/s", "higher", 218.5),
        (999, "GB/s", "higher", None),
        (242, "GB/s", "lower", 241.5),
        (1, "GB/s", "lower", None),
        (242, "GB/s", None, 241.5),
        (900, "MB/s", "higher", 218_500),
    ],
)
def test_only_the_worse_side_misses(value, units, better, limit):
    miss = miss_of({"ref": 230, "tolerance": 0.05, "units": "GB/s"}, "bw", value, units, better)
    assert (miss and miss.limit) == limit


def test_other_units_are_not_compared():
    with pytest.raises(UnusableLimit):
        miss_of({"ref": 1, "units": "ms"}, "bw", 1, "GB/s", "higher")


@pytest.mark.parametrize(
    ("wanted", "fits"),
    [
        ({"hardware": "a100"}, True),
        ({"hardware": "A10"}, False),
        ({"hardware": "8 x *A100*"}, True),
        ({"host": "gpu[01-04]"}, True),
        ({"host": "login,gpu*"}, True),
        ({"host": "gpu[1-4]"}, False),
        ({"partition": "main", "feature": ["ib"]}, True),
        ({"partition": "main", "feature": ["ib", "nvme"]}, False),
    ],
)
def test_node_types(wanted, fits):
    node = NodeType("gpu03.example.org", "8 x NVIDIA A100-SXM4 80 GiB", "main", ("ib",))
    expected = {"ref": 1, "tolerance": 0.1, "by_node": [{**wanted, "ref": 2}]}
    limits = limits_for(expected, node)
    assert (limits["ref"], limits["tolerance"]) == (2 if fits else 1, 0.1)


def test_a_job_tells_of_its_miss_and_an_unchecked_node_is_named(project):
    here = {"host": os.uname().nodename, "ref": 230}
    for name, own in {"a": here, "b": here | {"host": "elsewhere"}}.items():
        project.add(name, expect={"value": {"tolerance": "5%", "by_node": [own]}})
    report = project.json("run", expect=1)
    results = report["benchmarks"]
    [job] = results["a"]["job_results"]
    assert (job["status"], job["missed_expectations"][0]["limit"]) == ("ok", 218.5)
    assert "within 5% of 230" in job["message"]
    reasons = [(reason["benchmark"], reason["kind"]) for reason in report["gate"]["reasons"]]
    assert reasons == [("a", "missed-limit"), ("b", "no-limit")]


@pytest.mark.parametrize(
    ("expected", "said"),
    [
        ({"tolerance": "5%"}, "needs min or max, or a ref"),
        ({"ref": 1, "tolerance": "5"}, "a share such as 10%"),
        ({"ref": 1, "tolerance": -0.1}, "a share such as 10%"),
        ({"by_node": [{"ref": 1}]}, "needs hardware, partition, feature or host"),
        ({"ref": 1, "tolerence": "5%"}, "Did you mean 'tolerance'"),
    ],
)
def test_mistakes(project, expected, said):
    project.add("a", expect={"value": expected})
    assert said in project.bench("list", expect=2).err
