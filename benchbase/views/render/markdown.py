"""A document as Markdown, in which users' text stays text."""

import html
import re
from collections.abc import Sequence

from benchbase.core.text import printable
from benchbase.views.document import Block, Code, Document, Fold, Log, Notice, OnPage, Table
from benchbase.views.render.tables import numeric_columns

_MOST_ITEMS_OF_A_LONG_TEXT = 256


def as_markdown(document: Document, most_characters: int | None = None) -> str:
    """With a limit, each table and list keeps as many of its first items as will fit."""
    text = _Writer(most_items=None).document(document)
    most_items = _MOST_ITEMS_OF_A_LONG_TEXT
    while most_characters and len(text) > most_characters and most_items:
        text = _Writer(most_items).document(document)
        most_items //= 2
    return text[:most_characters]


def _escaped(text: str) -> str:
    """A word joiner keeps a forge from taking @name for a mention."""
    text = " ".join(printable(text).split()).replace("&", "&amp;").replace("<", "&lt;")
    text = re.sub(r"(?<![\w])@(?=\w)", "@&#8288;", text)
    return re.sub(r"([\\`*\[\]|~$]|(?<!\w)_|_(?!\w)|^[#>]|^[-+](?= ))", r"\\\1", text)


def _fenced(text: str) -> str:
    """The fence is longer than any row of backticks inside, so that nothing there can close it."""
    text = printable(text).rstrip()
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}\n{text}\n{fence}"


def _item(line: str, is_nested: bool = False) -> str:
    indent = "  " if is_nested or line.startswith(" ") else ""
    return f"{indent}- {_escaped(line)}"


class _Writer:
    def __init__(self, most_items: int | None) -> None:
        self._most_items = most_items

    def document(self, document: Document) -> str:
        heading = f"### {_escaped(document.first_line)}" if document.first_line else ""
        parts = [heading, _escaped(document.about)]
        parts += [self._blocks(section.blocks) for section in document.sections_as_text]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _blocks(self, blocks: Sequence[Block], is_nested: bool = False) -> str:
        """Lines and notices that follow each other make one list."""
        shown = list(blocks[: self._most_items])
        if len(shown) < len(blocks):
            shown.append(f"and {len(blocks) - len(shown):,} more")
        text = ""
        was_item = False
        for block in shown:
            if not (part := self._block(block, is_nested)):
                continue
            is_item = isinstance(block, str | Notice)
            if text:
                text += "\n" if is_item and was_item else "\n\n"
            text += part
            was_item = is_item
        return text

    def _block(self, block: Block, is_nested: bool) -> str:
        match block:
            case str():
                return _item(block, is_nested) if block else ""
            case Table():
                return self._table(block)
            case Code():
                return f"\n{_escaped(block.title)}:\n\n{_fenced(block.text)}\n"
            case Log():
                return f"\n{_fenced(block.text)}\n"
            case Fold():
                summary = html.escape(printable(block.title))
                inside = self._blocks(block.blocks)
                return f"<details><summary>{summary}</summary>\n\n{inside}\n\n</details>"
            case Notice():
                return self._notice(block)
            case OnPage():
                return ""

    def _notice(self, notice: Notice) -> str:
        prefix = "" if notice.lines_name_their_subject else f"{notice.subject}: "
        lines = [
            prefix + line if isinstance(line, str) else line
            for line in notice.lines or [notice.tag]
        ]
        parts = [self._blocks(lines), self._blocks(notice.details, is_nested=True)]
        return "\n".join(filter(None, parts))

    def _table(self, table: Table) -> str:
        if not table.rows:
            return ""
        shown = table.rows[: self._most_items]
        rule = ["---:" if is_numeric else "---" for is_numeric in numeric_columns(table)]
        rows = [map(_escaped, table.header), rule, *(map(_escaped, row) for row in shown)]
        parts = [
            f"#### {_escaped(table.title)}" if table.title else "",
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
        ]
        if len(shown) < len(table.rows):
            parts.append(f"The other {len(table.rows) - len(shown):,} rows are left out.")
        return "\n\n".join(filter(None, parts))
