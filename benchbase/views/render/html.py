"""A document as HTML: one file that holds everything, or a page of a site with one shared script."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchbase.core import embedded
from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.core.secrets import Secrets
from benchbase.core.text import printable
from benchbase.views.cells import Tone, moment
from benchbase.views.document import Answer, Block, Document, Fold, OnPage, Picture, Section
from benchbase.views.render import vega
from benchbase.views.render.tables import numeric_columns

if TYPE_CHECKING:
    import jinja2

FOLDER = Path(__file__).parent
_MOST_NOTICES = 6


@functools.cache
def _template() -> "jinja2.Template":
    import jinja2

    @jinja2.pass_context
    def as_text(context: Any, value: Any) -> Any:
        is_text = isinstance(value, str) and not hasattr(value, "__html__")
        return context["hide"](printable(value)) if is_text else value

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=as_text,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {
        "made": _made,
        "moment": moment,
        "numeric_columns": numeric_columns,
        "split_at_commands": re.compile(r"`(bench [^`]*)`").split,
        "vega": vega,
    }
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html")


def as_html(document: Document, script: str = "", secrets: Secrets | None = None) -> str:
    """`script` is the address of a site's script. Without it, the page holds all that it needs."""
    secrets = secrets or Secrets()
    text: str = _template().render(document=_laid_out(document), script=script, hide=secrets.hide)
    text = text.lstrip()
    # The data of charts are JSON, which does not pass through the template's texts.
    text = str(secrets.without_words().hide(text))
    if not script:
        has_charts = 'class="chart"' in text  # in users' text, quotes are escaped
        code = shared_script() if has_charts else _page_script()
        text = text.replace("</body>", f"<script>{code}</script>\n</body>")
    return text


def _laid_out(document: Document) -> Document:
    """Put the notices first, with all but the gravest folded, and give a listing a headline."""
    notices: list[Block] = list(document.notices)
    if len(notices) > _MOST_NOTICES + 1:
        rest = notices[_MOST_NOTICES:]
        notices = [*notices[:_MOST_NOTICES], Fold(f"{len(rest):,} more", rest)]
    return replace(
        document,
        answer=document.answer or Answer(Tone.PLAIN, document.title, document.title),
        sections=[Section("Needs attention", notices), *document.sections],
    )


def _made(blocks: Sequence[Block | Picture]) -> list[Block | Picture]:
    """Return the blocks, with those that only a page shows made and in their place."""
    made: list[Block | Picture] = []
    for block in blocks:
        if isinstance(block, OnPage):
            made += _made(block.make())
        elif block:
            made.append(block)
    return made


def _page_script() -> str:
    return (FOLDER / "page.js").read_text(encoding="utf-8")


@functools.cache
def shared_script() -> str:
    """Browsers load no module from a file, so Vega gets a scope of its own instead."""
    return f'(() => {{"use strict";\n{_vega_script()}\n}})();\n{_page_script()}'


def _vega_script() -> str:
    """Return Vega, Vega-Lite and vega-embed, which hatch_build.py adds to the package."""
    try:
        return (FOLDER / "vega.js").read_text(encoding="utf-8")
    except FileNotFoundError:
        raise BenchError(
            "This copy of benchbase lacks the script that draws charts, which its installation "
            f"makes. Run `pip install --editable {embedded.ROOT}` again."
        ) from None
