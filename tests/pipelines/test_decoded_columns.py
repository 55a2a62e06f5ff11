"""Every type that `decode` can give comes through `parse` and each supported reader unchanged."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from seqbeam.schemas import dtypes
from seqbeam.schemas.model import Schema
from seqbeam.schemas.yaml_format import to_yaml
from tests.commands import run
from tests.records import frames, record

EXTREMES = {name: [np.iinfo(name).min, np.iinfo(name).max] for name in dtypes.INTEGER_TYPES}
EXTREMES |= {
    name: [float(np.finfo(name).smallest_subnormal), float(np.finfo(name).min)]
    for name in dtypes.FLOAT_TYPES
}
EXTREMES["bool"] = [False, True]
READERS = {
    "pyarrow": lambda folder: pq.read_table(folder).to_pydict(),
    "pandas": lambda folder: {
        name: [None if it is pd.NA else as_lists(it) for it in column.tolist()]
        for name, column in pd.read_parquet(folder).items()
    },
    "polars": lambda folder: pl.read_parquet(folder).to_dict(as_series=False),
    "duckdb": lambda folder: duckdb.read_parquet(f"{folder}/*").to_arrow_table().to_pydict(),
}


def as_lists(value):
    if isinstance(value, np.ndarray):
        return [as_lists(item) for item in value.tolist()]
    return None if value != value else value


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoded")
    optional = {name: {"type": name, "decode": "raw", "required": False} for name in EXTREMES}
    schema = Schema(
        context=optional,
        sequence={f"{name} steps": it | {"shape": [2]} for name, it in optional.items()},
    )
    arrays = {name: np.array(values, name) for name, values in EXTREMES.items()}
    filled = record(
        {name: array[1].tobytes() for name, array in arrays.items()},
        {f"{name} steps": [array.tobytes(), None] for name, array in arrays.items()},
    )
    (folder / "s.yaml").write_text(to_yaml(schema))
    (folder / "shard").write_bytes(frames([filled, record()]))
    run(
        "parse",
        "--input",
        folder / "shard",
        "--schema",
        folder / "s.yaml",
        "--output",
        folder / "out",
    )
    return str(folder / "out" / "data")


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_gets_the_extremes_of_every_type(parts, reader):
    expected = {name: [values[1], None] for name, values in EXTREMES.items()}
    expected |= {f"{name} steps": [[values, None], []] for name, values in EXTREMES.items()}
    assert READERS[reader](parts) == expected
