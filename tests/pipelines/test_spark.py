"""Spark reads a default output with every value that pyarrow reads."""

import datetime
import itertools
import json
import os
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks import workloads
from seqbeam.schemas.yaml_format import to_yaml
from tests.commands import EXAMPLE, PROJECT, run
from tests.records import SHARED, frames, record

pytestmark = pytest.mark.spark
SPARK_PYTHON = PROJECT / ".cache/spark/bin/python"
RECORDS = {"clicks": 500, "chars": 500, "video": 3, "speech": 5}
SAMPLES = ("audioset", "ehr", "penguins", "ranking", "tfds-bridge", "tfx-sequence", "torchdata")
INTEGERS = ("int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64")
TYPES = {name: {"type": name} for name in INTEGERS} | {
    f"time_{unit}": {"type": "timestamp", "unit": unit} for unit in ("s", "ms", "us")
}


def every_type():
    """Rising numbers, so that they get the delta encoding, which end at each type's greatest."""
    tops = {name: min(np.iinfo(name).max, 2**63 - 1) for name in INTEGERS}
    tops |= dict.fromkeys(TYPES.keys() - tops.keys(), 1_700_000_000)
    for step in range(3000):
        values = {name: top - (2999 - step) % top for name, top in tops.items()}
        yield record(values, {f"{name}s": [value] for name, value in values.items()})


def inputs(folder):
    """The name and the flags of each."""

    def made(name, payloads, schema):
        (folder / f"{name}.tfrecord").write_bytes(frames(payloads))
        (folder / f"{name}.yaml").write_text(schema)
        return name, [folder / f"{name}.tfrecord", "--schema", folder / f"{name}.yaml"]

    yield "example", [EXAMPLE, "--schema", EXAMPLE / "schema.yaml"]
    for name, count in RECORDS.items():
        payloads = itertools.islice(workloads.records(name), count)
        yield made(name, payloads, to_yaml(workloads.WORKLOADS[name].schema))
    lists = {f"{name}s": settings for name, settings in TYPES.items()}
    yield made("types", every_type(), json.dumps({"context": TYPES, "sequence": lists}))
    if SHARED.is_dir():
        yield from ((name, [SHARED / "samples" / name]) for name in SAMPLES)


def as_spark_prints(value):
    if isinstance(value, datetime.datetime):
        return str(value.replace(tzinfo=None))
    return value.hex()


def test_spark_reads_each_sample_and_workload(tmp_path):
    folders = []
    for name, flags in inputs(tmp_path):
        run("parse", "--output", tmp_path / name, "--provenance", "--input", *flags)
        folders.append(tmp_path / name / "data")
    done = subprocess.run(
        [SPARK_PYTHON, PROJECT / "tests/spark_script.py", *folders],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"TZ": "UTC", "SPARK_LOCAL_IP": "127.0.0.1"},
    )
    assert done.returncode == 0, done.stderr[-3000:]
    for folder, line in zip(folders, done.stdout.splitlines(), strict=True):
        rows = [list(row.values()) for row in pq.read_table(folder).to_pylist()]
        is_same = line == json.dumps(rows, default=as_spark_prints)  # Too long for pytest to diff.
        assert rows and is_same, folder
