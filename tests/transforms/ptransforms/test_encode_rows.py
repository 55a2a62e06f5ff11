import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

from seqbeam.schemas.model import Feature, Schema
from seqbeam.transforms.ptransforms.encode_rows import EncodeRows
from tests.records import record

SCHEMA = Schema(context={"id": Feature(type="int64")})


def test_dicts_batches_and_tables_become_records():
    elements = [
        *({"id": number} for number in range(300)),
        pa.record_batch({"id": [300, 301]}),
        pa.table({"id": [302]}),
    ]
    with beam.Pipeline("FnApiRunner") as pipeline:
        records = pipeline | beam.Create(elements) | EncodeRows(SCHEMA)
        assert records.element_type is bytes
        assert_that(records, equal_to([record({"id": number}) for number in range(303)]))


def test_the_schema_is_checked_when_the_transform_is_built():
    with pytest.raises(TypeError, match="expected a Schema"):
        EncodeRows("schema.yaml")
