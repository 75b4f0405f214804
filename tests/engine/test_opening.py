"""Options replace only what they give."""

from benchbase.engine.opening import overlaid
from benchbase.store.request import Request, RunOptions


def test_every_option_is_a_field_of_a_request():
    assert set(RunOptions.__struct_fields__) <= set(Request.__struct_fields__)


def test_an_option_that_was_not_given_leaves_the_stored_value():
    stored = Request(repeat=5, tuned=True, select=["a"], slurm={"account": "lab"})
    assert overlaid(stored, RunOptions()) == stored


def test_a_given_option_wins_even_if_it_is_the_default():
    stored = Request(repeat=5, tuned=True, select=["a"], slurm={"account": "lab", "time": "5"})
    given = RunOptions(repeat=1, tuned=False, select=[], slurm={"time": "9"})
    assert overlaid(stored, given) == Request(slurm={"account": "lab", "time": "9"})
