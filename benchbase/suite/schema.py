"""The JSON Schema of a suite file, for editors."""

from typing import Any

from benchbase.suite.model import Benchmark


def suite_schema() -> dict[str, Any]:
    entry = Benchmark.model_json_schema()
    definitions = entry.pop("$defs")
    # Any entry may be partial: the rest can come from a parent or an included file.
    for definition in [entry, *definitions.values()]:
        definition.pop("required", None)
    del entry["properties"]["name"]
    entry["properties"]["inherits"] = {"type": "string", "description": "The parent entry."}
    entry["properties"]["matrix"] = {"type": "object", "description": "Variables for `job`."}
    entry["properties"]["job"] = {"type": "object", "description": "An entry per combination."}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "benchbase suite",
        "type": "object",
        "properties": {"include": {"type": ["string", "array"], "items": {"type": "string"}}},
        "additionalProperties": {"$ref": "#/$defs/Benchmark"},
        "$defs": {**definitions, "Benchmark": entry},
    }
