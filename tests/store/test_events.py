import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from benchbase.core.events import Event
from benchbase.core.lines import TOO_LONG, LineSplitter
from benchbase.core.masked_stream import MaskedStream
from benchbase.core.secrets import Secrets
from benchbase.store.events import encode, from_records, parse_events

cuts = st.lists(st.integers(0, 400))
records = st.dictionaries(
    st.text('abé\n"', max_size=3), st.one_of(st.integers(), st.text(max_size=5)), max_size=3
)
good_lines = records.map(lambda data: encode("data", data))


def pieces(stream, positions):
    edges = [0, *sorted(positions), len(stream) + 400]
    return [stream[start:end] for start, end in itertools.pairwise(edges)]


def read(chunks):
    warnings = []
    return [
        event for batch in parse_events(chunks, "f", warnings.append) for event in batch
    ], warnings


@given(st.lists(st.one_of(good_lines, st.binary(max_size=8))).map(b"".join), cuts)
def test_any_split_into_chunks_gives_the_same_events_and_warnings(stream, positions):
    assert read(pieces(stream, positions)) == read([stream])


@given(st.lists(good_lines, min_size=1), st.data())
def test_damage_costs_only_its_own_line(lines, data):
    position = data.draw(st.integers(0, len(lines) - 1))
    damaged = [*lines[:position], lines[position][:-3] + b"\n", *lines[position + 1 :]]
    events, [warning] = read(damaged)
    assert events == [Event(**json.loads(line)) for i, line in enumerate(lines) if i != position]
    assert warning.startswith(f"f:{position + 1}:")


@given(st.text("ab\n", max_size=80).map(str.encode), cuts)
def test_long_lines_are_marked_wherever_the_chunks_break(stream, positions):
    splitter = LineSplitter(limit_bytes=4)
    lines = [line for chunk in pieces(stream, positions) for line in splitter.feed(chunk)]
    expected = [TOO_LONG if len(line) > 4 else line for line in stream.splitlines()]
    assert lines + splitter.finish() == expected


@given(st.lists(records, min_size=1, max_size=4))
def test_records_glued_into_one_line_come_apart(sent):
    events, stored = from_records([b"".join(json.dumps(r).encode() for r in sent)], 0, 1.0)
    assert [event.data for event in events] == sent
    assert read([stored]) == (events, [])


def test_a_job_cannot_declare_its_own_end():
    events, _ = from_records([b'{"$event": "end", "$data": {"status": "ok"}}', b"[1]"], 0, 1.0)
    assert [event.event for event in events] == ["data", "format_error"]


@given(st.lists(st.sampled_from([b"hunter22", b"hunt", b"h", b" \xff"])).map(b"".join), cuts)
def test_secrets_are_masked_wherever_the_chunks_break(stream, positions):
    secrets = Secrets()
    secrets.learn({"INDEX": "https://me:hunter22@localhost/simple", "MAX_TOKENS": "hunthunt"})
    masked = MaskedStream(secrets)
    output = b"".join(map(masked.feed, pieces(stream, positions))) + masked.finish()
    assert output == stream.replace(b"hunter22", b"****")
