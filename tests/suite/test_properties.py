import copy
import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from benchbase.suite.tree import Parser, Place, Tree, merge
from benchbase.suite.words import fill, render_argv

words = st.text(st.characters(codec="ascii", exclude_categories=["Cc"]), max_size=12)
# Upper-case keys hold mappings and lower-case keys hold text, so any two trees can merge.
leaves = st.dictionaries(st.sampled_from("abc"), words)
trees = st.recursive(
    leaves,
    lambda inner: st.builds(dict.__or__, leaves, st.dictionaries(st.sampled_from("AB"), inner)),
    max_leaves=6,
).map(lambda plain: Parser().parse(json.dumps(plain), Place("test", 1, Path())))


def flat(tree, path=()):
    found = {}
    for key, value in tree.items():
        found |= flat(value, (*path, key)) if isinstance(value, dict) else {(*path, key): value}
    return found


@given(trees, trees)
def test_the_later_layer_wins_leaf_by_leaf_and_neither_changes(under, over):
    before = copy.deepcopy([under, over])
    merged = merge(under, over)
    assert flat(merged) == flat(under) | flat(over)
    assert list(merged)[: len(under)] == list(under)
    assert [under, over] == before


@given(trees, trees, trees)
def test_merging_is_associative_with_an_identity(a, b, c):
    assert merge(merge(a, b), c) == merge(a, merge(b, c))
    assert merge(a, Tree()) == merge(Tree(), a) == merge(a, a) == a


@given(st.dictionaries(words.map("--o{}".format), st.one_of(words, st.booleans(), st.none())))
def test_options_render_in_order_with_their_values_untouched(argv):
    rendered = iter(render_argv(argv))
    for option, value in argv.items():
        if value is not None and value is not False:
            assert next(rendered) == option
            assert value is True or next(rendered) == value
    assert list(rendered) == []


def test_positionals_lists_and_the_bare_dashes():
    argv = {"--k": ["1", "2"], "train": True, "--": ["p", "q"], "--empty": ""}
    assert render_argv(argv) == ["train", "--k", "1,2", "p", "q", "--empty", ""]


@given(st.text('{}$"a: 1'))
def test_only_known_placeholders_are_filled(word):
    assert fill(word, {"data": "/d"}) == word
    assert fill(word + " {data} {{data}}", {"data": "/d"}) == word + " /d {data}"
