import pyarrow as pa
import pytest

from seqbeam.schemas.errors import SchemaError
from seqbeam.schemas.formats import schema_from_bytes, schema_to_bytes
from seqbeam.schemas.model import Schema
from seqbeam.transforms.parsing.parser import parse_records
from tests.records import SHARED, needs_shared, read_frames, read_record

SCHEMA = Schema(context={"âge": {"type": "int64", "min": 0}})


@pytest.mark.parametrize("path", ["s.yaml", "S.YML", "gs://b/s.pbtxt", "s.txtpb", "s.pb", "a.b/s"])
def test_the_suffix_chooses_the_format_both_ways(path):
    data, notes = schema_to_bytes(SCHEMA, path)
    assert (SCHEMA, notes) == schema_from_bytes(data, path) == (SCHEMA, [])
    assert data.startswith(b"context:") == path.endswith(("yaml", "YML", "/s"))


@pytest.mark.parametrize(
    ("path", "data", "message"),
    [
        ("s.csv", b"", "s.csv: the suffix '.csv' names no schema format"),
        ("s.yaml", "context:\n  âge: {}".encode("latin-1"), "s.yaml:2: not UTF-8 text"),
        ("s.json", "{}".encode("utf-16"), "s.json:1: not UTF-8 text"),
        pytest.param("s.pb", bytes(4 * 2**20 + 1), "s.pb: over 4 MiB", id="large"),
        ("s.pb", b'feature { name: "a" type: INT }', "s.pb: not a binary TFMD schema"),
        ("s.pb", b"", "s.pb: no feature"),
        ("s.json", b'{"context": {}}', "s.json: not a TFDS features.json"),
    ],
)
def test_a_file_of_the_wrong_kind_is_refused_by_name(path, data, message):
    with pytest.raises(SchemaError) as caught:
        schema_from_bytes(data, path)
    assert str(caught.value).startswith(message)


def test_tfds_cannot_be_written():
    with pytest.raises(SchemaError, match="can only be read"):
        schema_to_bytes(SCHEMA, "features.json")


def flat(value):
    if isinstance(value, list):
        return [leaf for item in value for leaf in flat(item)]
    return [] if value is None else [value.encode() if isinstance(value, str) else value]


@needs_shared
@pytest.mark.parametrize(
    ("schema_file", "count", "name", "column_type"),
    [
        ("penguins/schema.pbtxt", 234, "species", pa.list_(pa.int64())),
        ("tfx-sequence/schema.pbtxt", 4500, "s", pa.list_(pa.list_(pa.binary()))),
        ("tfds-bridge/features.json", 25, "steps/action", pa.list_(pa.list_(pa.float32()))),
    ],
)
def test_a_sample_parses_under_its_own_schema_file(schema_file, count, name, column_type):
    path = SHARED / "samples" / schema_file
    schema, _ = schema_from_bytes(path.read_bytes(), str(path))
    records = read_frames(next(path.parent.glob("*tfrecord*")))
    batch, rejects = parse_records(records, schema)
    assert (batch.num_rows, rejects, batch[name].type) == (count, [], column_type)
    for row, record in zip(batch.to_pylist(), records, strict=True):
        context, sequence = read_record(record)
        assert {key: flat(row[key]) for key in context} == context
        assert {key: list(map(flat, row[key])) for key in sequence} == sequence
    if name == "steps/action":
        assert set(batch[name].flatten().value_lengths().to_pylist()) == {7}
