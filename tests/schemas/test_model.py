import math
import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from pydantic import ValidationError

from seqbeam.schemas.arrow import arrow_schema
from seqbeam.schemas.errors import SchemaError
from seqbeam.schemas.model import Feature, Schema
from tests.schemas.strategies import schemas


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"type": "bool"}, "int64_list"),
        ({"type": "uint8"}, "int64_list"),
        ({"type": "float32"}, "float_list"),
        ({"type": "string"}, "bytes_list"),
        ({"type": "float32", "decode": "raw"}, "bytes_list"),
    ],
)
def test_each_type_is_carried_in_its_kind_of_list(fields, kind):
    assert Feature(**fields).kind == kind


def test_one_default_fills_a_fixed_shape():
    assert Feature(type="int64", shape=[2, 2], default=7).default_values == [7, 7, 7, 7]
    assert Feature(type="int64", shape=[2, 1], default=[[1], [2]]).default_values == [1, 2]


def test_numpy_values_become_python_values():
    feature = Feature(type="int32", shape=[2], default=np.array([1, 2]), max=np.int8(5))
    assert repr((feature.default, feature.max)) == "((1, 2), 5)"


def test_a_default_may_be_nan():
    assert math.isnan(Feature(type="float32", default=".nan").default)


@pytest.mark.parametrize(
    ("fields", "in_context", "in_sequence"),
    [
        ({}, True, True),
        ({"default": 0}, False, True),
        ({"required": False}, False, False),
        ({"shape": [None]}, False, False),
    ],
)
def test_only_a_required_fixed_shape_must_be_present(fields, in_context, in_sequence):
    feature = Feature(type="int64", **fields)
    columns = Schema(context={"a": feature}, sequence={"b": feature}).columns
    assert [column.must_be_present for column in columns] == [in_context, in_sequence]


def test_each_dimension_and_the_steps_are_one_list_level():
    schema = Schema(
        context={"a": {"type": "string", "column": "text"}},
        sequence={"b": {"type": "uint8", "shape": [None, 4]}},
    )
    nested = pa.list_(pa.list_(pa.list_(pa.uint8())))
    assert arrow_schema(schema) == pa.schema([("text", pa.string()), ("b", nested)])


def test_a_feature_cannot_be_changed_after_its_checks():
    with pytest.raises(ValidationError, match="frozen"):
        Feature(type="int64").type = "float64"


@settings(max_examples=30)
@given(schemas())
def test_a_schema_survives_the_trip_to_a_worker(schema):
    assert pickle.loads(pickle.dumps(schema)) == schema


def test_an_error_survives_the_trip_from_a_worker():
    error = pickle.loads(pickle.dumps(SchemaError("wrong.", ("context", "a"), "s.yaml:3")))
    assert str(error) == "s.yaml:3: context.a: wrong."
