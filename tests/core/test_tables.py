import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchbase.core.errors import BenchError
from benchbase.core.tables import read_table


def column(path, name, decimal=None):
    table = read_table(path, decimal)
    return table.numbers(table.find(name))


@given(
    values=st.lists(st.integers(-(10**7), 10**7).map(lambda n: n / 100), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    comma=st.booleans(),
    grouped=st.booleans(),
    title=st.sampled_from(
        ["", "Nightly results\n", "Results, March 2026\n\n", "Exported{s}{s}\n{s}{s}\n"]
    ),
    gap=st.sampled_from(["", "\n", "{s}{s}\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_every_way_of_saving_gives_the_same_numbers(
    tmp_path_factory, values, separator, comma, grouped, title, gap, newline, encoding
):
    def cell(value):
        text = f"{value:,.2f}" if grouped else f"{value:.2f}"
        text = text.translate(str.maketrans(".,", ",.")) if comma else text
        return f'"{text}"' if separator in text else text

    rows = "".join(f"r{i}{{s}} {cell(value)}{{s}}7\n{gap}" for i, value in enumerate(values))
    text = (title + "Run{s} Débit {s}other\n" + rows).format(s=separator).replace("\n", newline)
    path = tmp_path_factory.getbasetemp() / "sheet.csv"
    path.write_bytes(text.encode(encoding))
    assert column(path, "débit") == values


@pytest.mark.parametrize(
    "text",
    [
        "run,x\na,1.5 ms\nb,2 ms",
        "run,x\n,ms\na,1.5\nb,2",
        "# run,x\n1,1.5\n2,2\nMean,1.75\nMedian,1.75",
        "```\nrun,x\na,1.5\nb,2\n```",
    ],
)
def test_units_and_fences(project, text):
    assert column(project.write("t.csv", text), "x") == [1.5, 2]


def test_a_run_without_a_value_keeps_its_place(project):
    assert column(project.write("t.csv", "run,x\n,N/A\nnight 2,5\nnight 3,\n"), "x") == [
        None,
        5,
        None,
    ]


def test_gaps_and_footers(project):
    path = project.write("t.csv", "run,x\n1,\n2,N/A\n3,5\nrun,x\n4,6\nTotal,11\nExported by hand\n")
    assert column(path, "x") == [None, None, 5, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run;x\na;1,234\nb;2,345", r"t.csv:2: '1,234' .*--decimal"),
        ("run;x\na;1.234\nb;2.345", r"t.csv:2: '1.234' .*--decimal"),
        ("run,x\na,1\nb,fast\nc,2", r"t.csv:3: 'fast' in column 'x'"),
        ("run;x\na;1,5\nb;2.5", r"t.csv:3: '2.5'"),
        ("run,x\na,1\nb,2,5\nc,3", r"t.csv:3: 3 cells"),
        ("run,x\na,1 s\nb,900 ms", r"t.csv:3: column 'x' mixes units"),
        ("a,1\nb,2", r"t.csv:1: the first row holds numbers"),
        ("run,x,x\na,1,2", r"two columns are named 'x'"),
        ("run,x\n", r"no rows"),
        ("\n\n", r"is empty"),
        ("PK\0\0", r"not a text file"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_its_cause(project, text, message):
    with pytest.raises(BenchError, match=message):
        column(project.write("t.csv", text), "x")


def test_the_decimal_mark_can_be_given(project):
    path = project.write("t.csv", "run;x\na;1,234")
    assert (column(path, "x", ","), column(path, "x", ".")) == ([1.234], [1234])


def test_groups_are_spelt_one_way_and_dashes_are_units(project):
    table = read_table(project.write("t.csv", "device,x\n-,-\nCPU,1\ncpu,2\ncpu,3\ngpu,4"))
    assert table.labels(0) == ["cpu", "cpu", "cpu", "gpu"]


@pytest.mark.parametrize(
    ("rows", "times"),
    [
        ("add,1,3\nmean,1,5\nsum,1,9", [3, 5, 9]),
        ("add,1,3\nmul,2,5\nsum,1,8\nsum,2,4", [3, 5, 8, 4]),
        ("add,1,3\nmul,2,5\nTotal,,8", [3, 5]),
        ("add,1,3\nmul,2,5\nsum,3,8\nmean,1.5,4", [3, 5]),
    ],
)
def test_a_closing_row_is_dropped_only_if_it_sums_up_the_others(project, rows, times):
    assert column(project.write("ops.csv", f"op,size,time\n{rows}\n"), "time") == times
