import datetime
from typing import Annotated

import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import seqbeam
from seqbeam import Feature, Schema, SchemaError
from seqbeam.schemas.tfmd.reading import from_tfmd
from seqbeam.schemas.tfmd.writing import to_tfmd
from seqbeam.schemas.yaml_format import from_yaml, to_yaml

MAY_DAY = 1_714_521_600  # date -ud 2024-05-01 +%s


def feature(settings):
    return from_yaml(f"context:\n  t: {{{settings}}}").context["t"]


@pytest.mark.parametrize(
    ("unit", "written", "ticks"),
    [
        ("s", "2024-05-01", MAY_DAY),
        ("MS", "'2024-05-01T02:00:00.5+02:00'", MAY_DAY * 1000 + 500),
        ("us", "2024-05-01 00:00:01", (MAY_DAY + 1) * 10**6),
        ("ns", "2024-05-01T00:00:00.000000007Z", MAY_DAY * 10**9 + 7),
        ("ms", "-5", -5),
    ],
)
def test_a_rule_takes_a_count_or_a_time(unit, written, ticks):
    assert feature(f"type: timestamp, unit: {unit}, min: {written}").min == ticks


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("type: timestamp", "Add `unit: s`"),
        ("type: timestamp, unit: milliseconds", "Did you mean 'ms'"),
        ("type: int64, unit: s", "needs `type: timestamp`"),
        ("type: timestamp, unit: s, decode: raw", "int64_list"),
        ("type: timestamp, unit: s, min: 01/02/2024", "such as 2024-05-01"),
        ("type: timestamp, unit: s, min: 2024-05-01T00:00:00.5", "whole s"),
        ("type: timestamp, unit: ns, max: 2300-01-01", "no time in whole ns"),
        ("type: timestamp, unit: s, max: 1714521600000", "outside the years"),
    ],
)
def test_a_faulty_timestamp_is_refused_with_its_cure(settings, says):
    with pytest.raises(SchemaError, match=says):
        feature(settings)


def test_yaml_has_the_unit_beside_the_type():
    text = "context:\n  t: {type: timestamp, unit: ms, required: false}\n"
    assert to_yaml(from_yaml(text)) == text


def test_tfmd_shows_other_tools_a_time_domain_and_gives_the_same_schema_back():
    schema = Schema(context={"t": Feature(type="timestamp", unit="us")})
    message, _ = to_tfmd(schema)
    assert message.feature[0].time_domain.integer_format == schema_pb2.TimeDomain.UNIX_MICROSECONDS
    assert from_tfmd(message) == (schema, [])


def test_a_class_declares_it_as_a_datetime_with_a_unit():
    class Visit:
        at: Annotated[datetime.datetime, {"unit": "s"}] = datetime.datetime(2024, 5, 1)

    expected = Feature(type="timestamp", unit="s", default=MAY_DAY)
    assert seqbeam.schema_from_class(Visit).context == {"at": expected}
