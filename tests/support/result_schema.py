"""Checks a saved run against share/result.schema.json."""

import json

from jsonschema import Draft7Validator

from support import product

PATH = product.SOURCE_DIR / "share/result.schema.json"
SCHEMA = json.loads(PATH.read_text())


def _causes(error):
    """Of a value that fits no alternative, the causes that lie deepest in it."""
    causes = [cause for inner in error.context if inner.validator_value != "null"
              for cause in _causes(inner)] or [error]
    depth = max(len(cause.absolute_path) for cause in causes)
    return [cause for cause in causes if len(cause.absolute_path) == depth]


def violations(document):
    return [f"{cause.json_path}: {cause.message[:200]}"
            for error in Draft7Validator(SCHEMA).iter_errors(document) for cause in _causes(error)]


def check(document):
    found = violations(document)
    assert not found, "share/result.schema.json and docs/json.md lack:\n" + "\n".join(found[:20])
