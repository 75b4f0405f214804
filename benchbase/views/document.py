"""A result as it is told to people, whichever of the terminal, Markdown and HTML shows it.

The terminal and Markdown show the answer, the notices and the words and tables of each section.
Only a web page has room for the figures, the titles of sections and what is wrapped in `OnPage`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchbase.core.records import Struct
from benchbase.core.text import sentence
from benchbase.views.cells import Cell, Tone
from benchbase.views.pictures import Charts, Flame, Grid, Tiles


class Table(Struct, frozen=True):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


class Code(Struct, frozen=True):
    """A command or a piece of YAML for the reader to copy."""

    title: str
    text: str
    is_file: bool = False  # it is YAML, so as text its title becomes a comment


class Log(Struct, frozen=True):
    """Lines that a job printed."""

    text: str
    title: str = ""


class Fold(Struct, frozen=True):
    """Blocks behind a title. A terminal cannot unfold anything, so it shows only the title."""

    title: str
    blocks: "Sequence[Block]"
    aside: str = ""
    anchor: str = ""
    is_open: bool = False


class Notice(Struct, frozen=True):
    """Something that needs attention. On a page it is a card, headed by its subject and tag.

    As text, each of its lines follows the subject, and its details are indented below them.
    """

    tone: Tone
    subject: str
    tag: str
    lines: "Sequence[str | Fold | Code]" = ()
    details: "Sequence[Block]" = ()
    links: Sequence[Cell] = ()
    lines_name_their_subject: bool = False


class OnPage(Struct, frozen=True):
    """Blocks that only a web page shows. They are not made for any other format."""

    make: "Callable[[], Sequence[Block | Picture]]"


Picture = Charts | Flame | Grid | Tiles
Block = str | Table | Code | Log | Fold | Notice | OnPage


class Section(Struct, frozen=True):
    title: str
    blocks: Sequence[Block]


class Figure(NamedTuple):
    value: str
    label: str
    tone: Tone = Tone.PLAIN


class Answer(Struct, frozen=True):
    tone: Tone
    text: str
    brief: str  # stays in sight while a page scrolls
    starts_with_a_name: bool = False  # which must keep its letter case

    @property
    def sentence(self) -> str:
        if self.starts_with_a_name:
            return self.text.rstrip(".") + "."
        return sentence(self.text)


class Document(Struct, frozen=True, kw_only=True):
    title: str
    answer: Answer | None = None  # a mere listing has none
    heading: str = ""  # the first line of a text, where the answer alone would lack its subject
    about: str = ""
    figures: Sequence[Figure] = ()
    notices: Sequence[Notice] = ()
    sections: Sequence[Section] = ()
    when: float | None = None  # a page tells its reader how long ago this was
    overdue: tuple[float, Answer] | None = None  # from that time on, a page gives this answer
    menu: Sequence[Cell] = ()  # a cell without a link stands for the page itself

    @property
    def first_line(self) -> str:
        return self.heading or (self.answer.sentence if self.answer else "")

    @property
    def sections_as_text(self) -> list[Section]:
        """A text puts the notices after the main table, so that they stay on the screen."""
        return [*self.sections[:1], Section("", self.notices), *self.sections[1:]]


def listing(title: str, *blocks: Block) -> Document:
    """Return a document that only lists things, and so has no answer."""
    return Document(title=title, sections=[Section("", blocks)])


def first_few(lines: Sequence[str], most: int) -> list[str | Fold]:
    """Fold all but the first lines, unless that would hide just one."""
    if len(lines) <= most + 1:
        return list(lines)
    return [*lines[:most], Fold(f"and {len(lines) - most:,} more", lines[most:])]


def first_rows(table: Table, most: int = 1000) -> list[Block]:
    """Cut a table that would make a page too heavy, and say so."""
    left_out = len(table.rows) - most
    if left_out <= 0:
        return [table]
    return [
        Table(table.header, table.rows[:most], table.title),
        f"The other {left_out:,} rows are left out. The command gives them with --format json.",
    ]


def without_empty_columns(table: Table) -> Table:
    used = [column for column in range(len(table.header)) if any(row[column] for row in table.rows)]
    rows = [[row[column] for column in used] for row in table.rows]
    return Table([table.header[column] for column in used], rows, table.title)
