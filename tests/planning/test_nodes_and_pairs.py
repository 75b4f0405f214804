import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchbase.backends.slurm.nodes import satisfies
from benchbase.core.errors import BenchError
from benchbase.core.hostlists import expand, fold
from benchbase.planning.pairs import pair_rounds


@given(st.sets(st.from_regex(r"(n|gpu-|r[12]c)[0-9]{1,3}", fullmatch=True), min_size=1))
def test_a_folded_list_expands_to_the_same_hosts(names):
    assert set(expand(fold(names))) == names


def test_lists_as_they_are_typed():
    assert expand("z, n[01-02, 07]\nme@a.b z") == ["z", "n01", "n02", "n07", "me@a.b"]


@pytest.mark.parametrize("text", ["", "n[1-", "n[4-1]", "n[]", "@all", "a;b", "../x", "n*"])
def test_what_is_no_list(text):
    with pytest.raises(BenchError):
        expand(text)


@given(st.integers(0, 30), st.none() | st.integers(1, 5))
def test_rounds_are_disjoint_and_never_repeat_a_pair(count, wanted):
    rounds = pair_rounds([f"n{n}" for n in range(count)], wanted)
    assert all(
        len({node for pair in pairs for node in pair}) == count // 2 * 2 == 2 * len(pairs)
        for pairs in rounds
    )
    pairs = [frozenset(pair) for own in rounds for pair in own]
    every = count * (count - 1) // 2
    assert len(pairs) == len(set(pairs)) == min(every, (wanted or every) * (count // 2))


@pytest.mark.parametrize(
    ("constraint", "holds"),
    [
        ("", True),
        ("ib", True),
        ("ib&amd", False),
        ("amd|intel", True),
        ("ib,intel", True),
        ("ib|x&amd", False),
        ("ib|(x&amd)", True),
        ("[amd|intel]&ib*2", True),
    ],
)
def test_constraints(constraint, holds):
    assert satisfies(constraint, ["ib", "intel"]) == holds
