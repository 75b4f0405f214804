"""Adds the script that draws the charts of pages to the package, when the package is built.

vl-convert, by Vega's makers, bundles Vega, Vega-Lite and vega-embed into one script of 0.9 MB. It
takes 84 MB itself, so only the build installs it.
"""

import tempfile
from pathlib import Path
from typing import Any

import vl_convert
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SCRIPT = "benchbase/views/render/vega.js"
NOTICE = (
    "/*! Vega, Vega-Lite and vega-embed. Copyright University of Washington Interactive Data Lab, "
    "under the BSD 3-Clause License: https://github.com/vega/vega/blob/main/LICENSE */\n"
)


class VegaScript(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            path = Path(self.root, SCRIPT)  # such an install runs the checkout's own files
        else:
            path = Path(self._scratch.name, "vega.js")
            build_data["force_include"][str(path)] = SCRIPT
        script = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
        path.write_text(NOTICE + script, encoding="utf-8")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
