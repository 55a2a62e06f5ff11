"""Chooses each Parquet column's encoding, by trying the candidates on a sample of its values."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_CODEC = {"compression": "zstd", "compression_level": 1}
_DICTIONARY = "DICTIONARY"
_LEAST_SAMPLE_BYTES, _SAMPLE_BYTES = 2 << 10, 256 << 10
_WITH_STATISTICS = (pa.types.is_integer, pa.types.is_string, pa.types.is_timestamp)
_SLACK = 1.15  # How much larger the fastest encoding may be, short of Parquet's usual dictionary.


def writer_options(table: pa.Table, classic: bool) -> dict[str, Any]:
    """For `pq.ParquetWriter`, given the first row group."""
    encodings = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        path, sample = _leaf(field, column)
        encodings[path] = _best(sample, _candidates(sample.type, classic))
    # Statistics omit NaN, so a filter that trusted them would miss it. On lists they have no use.
    with_statistics = [
        field.name for field in table.schema if any(is_a(field.type) for is_a in _WITH_STATISTICS)
    ]
    return _options(encodings) | {"write_statistics": with_statistics, "write_page_checksum": True}


def _options(encodings: dict[str, str]) -> dict[str, Any]:
    return _CODEC | {
        "use_dictionary": [path for path, name in encodings.items() if name == _DICTIONARY],
        "column_encoding": {path: name for path, name in encodings.items() if name != _DICTIONARY},
    }


def _leaf(field: pa.Field, column: pa.ChunkedArray) -> tuple[str, pa.ChunkedArray]:
    path, leaf_type, chunks = field.name, field.type, column.chunks
    while pa.types.is_list(leaf_type):
        path, leaf_type = f"{path}.list.element", leaf_type.value_type
        chunks = [chunk.flatten() for chunk in chunks]
    values = pa.chunked_array(chunks, leaf_type)
    return path, values[: 1 + len(values) * _SAMPLE_BYTES // max(values.nbytes, _SAMPLE_BYTES)]


def _candidates(leaf_type: pa.DataType, classic: bool) -> list[str]:
    """The fastest to write comes first."""
    if pa.types.is_boolean(leaf_type):
        return ["PLAIN"]
    if not classic and (pa.types.is_integer(leaf_type) or pa.types.is_timestamp(leaf_type)):
        return ["DELTA_BINARY_PACKED", _DICTIONARY, "PLAIN"]
    if not classic and leaf_type in (pa.float32(), pa.float64()):
        return ["BYTE_STREAM_SPLIT", _DICTIONARY, "PLAIN"]
    return ["PLAIN", _DICTIONARY]


def _best(sample: pa.ChunkedArray, candidates: list[str]) -> str:
    if len(candidates) == 1:
        return candidates[0]
    if sample.nbytes < _LEAST_SAMPLE_BYTES:
        return _DICTIONARY
    trial = pa.table(dict.fromkeys(candidates, sample))
    written: list[pq.FileMetaData] = []
    options = _options({name: name for name in candidates})
    pq.write_table(
        trial, pa.MockOutputStream(), write_statistics=False, metadata_collector=written, **options
    )
    group = written[0].row_group(0)
    sizes = {name: group.column(i).total_compressed_size for i, name in enumerate(candidates)}
    fastest, smallest = candidates[0], min(candidates, key=sizes.__getitem__)
    is_small_enough = sizes[fastest] <= min(sizes[_DICTIONARY], _SLACK * sizes[smallest])
    return fastest if is_small_enough else smallest
