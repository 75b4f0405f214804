"""A document as HTML: one file that holds everything, or a page of a site with one shared script."""

import functools
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchbase.core.files import replace_file
from benchbase.core.records import replace
from benchbase.core.secrets import Secrets
from benchbase.core.text import printable
from benchbase.core.users import user_folder
from benchbase.views import charts
from benchbase.views.page import TONES, Page
from benchbase.views.web.blocks import Answer, Document, Section, moment

if TYPE_CHECKING:
    import jinja2

FOLDER = Path(__file__).parent
_EXPORT = "window.vegaEmbed = vegaEmbed;"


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
    environment.globals |= {"tones": TONES, "charts": charts, "moment": moment}
    environment.globals["split_at_commands"] = re.compile(r"`(bench [^`]*)`").split
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html")


def as_html(document: Document, script: str = "", secrets: Secrets | None = None) -> str:
    """`script` is the address of the shared one. Without it, the page holds what it needs."""
    secrets = secrets or Secrets()
    text: str = _template().render(document=document, script=script, hide=secrets.hide).lstrip()
    # The data of charts are JSON, which does not pass through the template's texts.
    text = str(secrets.without_words().hide(text))
    if not script:
        has_charts = 'class="chart"' in text  # in users' text, quotes are escaped
        code = shared_script() if has_charts else _own_script()
        text = text.replace("</body>", f"<script>{code}</script>\n</body>")
    return text


def pages_html(title: str, pages: Sequence[Page]) -> str:
    """For a result with no page of its own. Its first title is its answer."""
    first, *rest = pages
    said, _, about = first.title.partition("\n")
    answer = Answer(first.tone, said or title, title)
    sections = [Section("", [replace(first, title=""), *rest])]
    return as_html(Document(title, answer, sections, about=about))


def _own_script() -> str:
    return (FOLDER / "page.js").read_text(encoding="utf-8")


@functools.cache
def shared_script() -> str:
    """Browsers load no module from a file, so Vega gets a scope of its own instead."""
    return f'(() => {{"use strict";\n{_vega()}\n}})();\n{_own_script()}'


def _vega() -> str:
    """Bundling it takes seconds, so the result is kept."""
    import vl_convert

    if not (cache := user_folder("cache")):
        return vl_convert.javascript_bundle(_EXPORT)
    kept = cache / f"vega-{vl_convert.get_vega_version()}.js"
    with suppress(OSError):
        return kept.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle(_EXPORT)
    with suppress(OSError):
        replace_file(kept, script)
    return script
