"""Warnings where a rare few records decide the schema."""

import pytest

from tests.records import record
from tests.transforms.inference.test_proposal import inferred

USUAL = record({"user": 1}, {"a": [1, 2], "b": [3, 4], "c": [5, 6]})


def notes_with(odd, rows, count=2000, **options):
    records = [odd if row in rows else USUAL for row in range(count)]
    return inferred(records, **options).notes


@pytest.mark.parametrize("rows", [(0, 1500), (700, 1999)])
@pytest.mark.parametrize(
    ("context", "lists", "says"),
    [
        ({"user": [1, 2]}, {}, "'user' gets `shape: [null]`"),
        ({"user": None}, {}, "'user' gets `required: false`"),
        ({}, {"b": [3, [4, 4]]}, "'b' gets `shape: [null]`"),
        ({}, {"b": [3, None]}, "'b' gets `required: false`"),
        ({}, {"b": [3]}, "'a' and 'b' are not `aligned`"),
        ({}, {"b": []}, "'a' and 'b' are not `aligned`"),
    ],
)
def test_the_note_has_their_count_and_first_place_however_the_work_is_cut(
    context, lists, says, rows
):
    odd = record({"user": 1} | context, {"a": [1, 2], "b": [3, 4], "c": [5, 6]} | lists)
    (note,) = notes_with(odd, rows)
    assert says in note
    assert " in 2 of " in note
    assert f"first in shard at byte {rows[0]}." in note
    assert notes_with(odd, rows, cuts=[1, 700, 701], batch=900) == [note]


def test_a_feature_that_only_the_first_record_lacks_is_noted():
    notes = notes_with(record({"user": 1}, {"a": [1], "b": [1]}), [0], cuts=[1])
    assert ["'c' gets `required: false`" in note and "byte 0." in note for note in notes] == [True]


def test_what_is_commoner_than_one_in_a_thousand_gets_no_note():
    assert notes_with(record({"user": [1, 2]}, {"a": [1], "b": [1, 2]}), range(3)) == []
