import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchbase.experiments.narrowing import last_needed
from benchbase.stats.sequential import verdict

NOISES = {
    "normal": lambda chance: chance.gauss(0, 0.03),
    "rare slow launches": lambda chance: chance.gauss(0, 0.01) - 0.3 * (chance.random() < 0.1),
    "two speeds": lambda chance: chance.gauss(0, 0.005) - 0.1 * (chance.random() < 0.5),
}


def experiment(chance, noise, gain, pairs=40):
    """The machine wanders, cools by 1% a launch, and favours whichever side goes first."""
    level, gains = 0.0, []
    for _ in range(pairs):
        speeds = {}
        for position, side in enumerate(chance.sample("ab", 2)):
            level += chance.gauss(-0.01, 0.02)
            speeds[side] = level + noise(chance) - 0.02 * position + gain * (side == "b")
        gains.append(speeds["b"] - speeds["a"])
        if (found := verdict(gains, 0.05, 0.01)) != "inconclusive":
            return found
    return "inconclusive"


@pytest.mark.parametrize("noise", NOISES)
def test_looking_after_every_pair_keeps_false_alarms_under_5_percent(noise):
    chance, runs = random.Random(0), 1000
    found = [experiment(chance, NOISES[noise], 0) for _ in range(runs)]
    rate = (found.count("better") + found.count("worse")) / runs
    print(f"{noise}: {rate:.1%} false alarms")
    assert rate <= 0.05


def test_a_real_slowdown_is_found():
    chance = random.Random(1)
    found = [experiment(chance, NOISES["normal"], math.log(0.95)) for _ in range(300)]
    print(f"{found.count('worse') / 300:.1%} of 5% slowdowns found")
    assert found.count("worse") >= 270 and "better" not in found


@given(st.integers(1, 40), st.data())
def test_halving_finds_a_needed_change_and_keeps_the_others_it_needs(count, data):
    changes = list(map(str, range(count)))
    guilty = data.draw(st.sets(st.sampled_from(changes), min_size=1, max_size=3))
    tried = []
    needed, before = last_needed(changes, lambda some: tried.append(some) or guilty <= set(some))
    assert len(needed) == 1 and needed[0] in guilty and guilty <= {*needed, *before}
    assert len(tried) <= math.ceil(math.log2(count))


@given(st.lists(st.integers(0, 15), min_size=3, max_size=3, unique=True))
def test_changes_that_crash_apart_do_not_hide_the_culprit(picks):
    one, other, guilty = map(str, picks)

    def is_bad(some):
        return None if (one in some) != (other in some) else guilty in some

    assert last_needed(list(map(str, range(16))), is_bad)[0] == [guilty]
