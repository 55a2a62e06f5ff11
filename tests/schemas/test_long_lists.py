import random

import pytest

from seqbeam import Schema, SchemaError
from seqbeam.schemas import yaml_format
from seqbeam.schemas.yaml_format import from_yaml, to_yaml

WORDS = ["", "null", "True", "NO", "y", "_", "_1", "/a", "a/b", "1e3", "e1", "~", "a\n", "é", "<<"]


@pytest.mark.parametrize("kind", ["string", "bytes", "int64", "float32", "bool"])
def test_the_short_cuts_read_and_write_what_the_long_way_does(monkeypatch, kind):
    rng = random.Random(0)
    words = [
        "".join(rng.choices("abN_/1 .:,#-'\"\\[\t", k=rng.randrange(1, 4))) for _ in range(600)
    ]
    values = {
        "string": words + WORDS,
        "bytes": [b"\xff", *(word.encode() for word in words + WORDS)],
        "bool": [True, False],
    }.get(kind, [-5, 0, 2**40])
    schema = Schema(context={"x": {"type": kind, "values": values}})
    text = to_yaml(schema)
    monkeypatch.setattr(yaml_format, "_LONG_LIST", 0)
    monkeypatch.setattr(yaml_format, "_LONG_TEXT", 0)
    assert to_yaml(schema) == text
    assert from_yaml(text) == schema


@pytest.mark.parametrize(
    ("fault", "says"),
    [("[a,\n\tb: c: d", ":3: "), ("[" * 60_000, "nested too deeply"), ("[a, null]", "null is no")],
)
def test_a_fault_in_a_long_text_is_told_as_in_a_short_one(fault, says):
    with pytest.raises(SchemaError, match=says):
        from_yaml(f"context: #{' ' * 60_000}\n  x: {{type: string, values: {fault}}}")
