"""Visits to a shop, as records and as rows, for tests of runs with a recipe."""

import json
import random

import pyarrow.parquet as pq

from seqbeam.schemas.yaml_format import from_yaml
from tests.commands import manifest
from tests.published import write_shards
from tests.recipe_reference import Kind
from tests.records import record

SCHEMA_TEXT = """\
context:
  user: {type: int64}
  labels: {type: int64, shape: [null]}
sequence:
  item: {type: string}
  time: {type: int64}
  price: {type: float32, max: 1000}
aligned: [[item, time, price]]
"""
SCHEMA = from_yaml(SCHEMA_TEXT)
KINDS = {c.name: Kind(c.feature.type, c.is_sequence, c.feature.shape) for c in SCHEMA.columns}

#: Its second vocabulary, and its buckets, need the first fits, and so a second pass.
RECIPE = {
    "operations": [
        {"filter": {"column": "item", "min_steps": 2}},
        {"vocabulary": {"column": "item", "top_k": 9, "oov_buckets": 2}},
        {"standardize": {"column": "price"}},
        {"window": {"steps": 3, "stride": 2}},
        {"bucketize": {"column": "time", "buckets": 4, "as": "period"}},
        {"vocabulary": {"column": "item", "as": "again"}},
        {"multi_hot": {"column": "labels", "size": 4}},
    ],
    "split": {"by": "user", "shares": {"train": 3, "eval": 1}},
}


def visits(count=60, seed=0):
    draw = random.Random(seed)

    def visit(user):
        steps = range(draw.randrange(7))
        return {
            "user": user,
            "labels": draw.sample(range(4), draw.randrange(3)),
            "item": [f"item {int(draw.paretovariate(0.8)) % 20}" for _ in steps],
            "time": [1_700_000_000_000 + draw.randrange(100) for _ in steps],
            "price": [draw.randrange(400) / 4 for _ in steps],
        }

    return [visit(user) for user in range(count)]


def serialized(rows):
    return [
        record(*({name: row[name] for name in part} for part in (SCHEMA.context, SCHEMA.sequence)))
        for row in rows
    ]


def put(folder, rows, recipe=RECIPE, shards=2):
    """Writes the input, its schema and the recipe. Returns the flags that name them."""
    records, size = serialized(rows), -(-len(rows) // shards)
    write_shards(folder / "in", [records[i : i + size] for i in range(0, len(rows), size)])
    (folder / "schema.yaml").write_text(SCHEMA_TEXT)
    flags = ["--input", folder / "in", "--schema", folder / "schema.yaml"]
    if recipe is None:
        return flags
    (folder / "recipe.yaml").write_text(recipe if isinstance(recipe, str) else json.dumps(recipe))
    return [*flags, "--recipe", folder / "recipe.yaml"]


def rows_by_share(output):
    """In input order within each share, with `split` if the output has shares."""
    rows = []
    for part in sorted(file["path"] for file in manifest(output)["files"]):
        share = dict([part.split("/")[1].split("=")]) if "=" in part else {}
        rows += [row | share for row in pq.ParquetFile(output / part).read().to_pylist()]
    return rows


def by_share(rows):
    return sorted(rows, key=lambda row: row.get("split", ""))
