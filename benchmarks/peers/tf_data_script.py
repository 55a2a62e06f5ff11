"""One machine: tf.data reads and parses batches in parallel, and pyarrow writes behind it."""

import os
from glob import glob
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from benchmarks.peers import Feature, arguments, cores

DTYPES = {"int64": tf.int64, "float32": tf.float32, "string": tf.string, "bytes": tf.string}
BATCH_BYTES = 1 << 20  # Where the op is fastest.
BATCHES_IN_A_ROW_GROUP = 32


def dataset(shards: list[str], features: list[Feature]) -> tf.data.Dataset:
    """For each batch and feature, its values and its row splits, innermost first."""
    specs: list[dict[str, Any]] = [{}, {}]
    for feature in features:
        specs[feature.is_sequence][feature.name] = tf.io.RaggedFeature(DTYPES[feature.type])

    def parse(records: Any) -> Any:
        parsed = tf.io.parse_sequence_example(records, *specs)
        columns = {}
        for feature in features:
            ragged = parsed[feature.is_sequence][feature.name]
            splits = ragged.nested_row_splits[: -1 if feature.is_scalar else None]
            columns[feature.name] = (ragged.flat_values, *reversed(splits))
        return columns

    sizes = [len(record) for record in tf.data.TFRecordDataset(shards).take(20).as_numpy_iterator()]
    options = tf.data.Options()
    options.autotune.enabled = False  # Its thread can hold up the end of the loop for many seconds.
    return (
        tf.data.TFRecordDataset(shards, buffer_size=BATCH_BYTES, num_parallel_reads=cores())
        .batch(max(1, BATCH_BYTES * len(sizes) // sum(sizes)))
        .map(parse, num_parallel_calls=cores())
        .prefetch(BATCHES_IN_A_ROW_GROUP)
        .with_options(options)
    )


def column(values: Any, *nested_splits: Any) -> pa.Array:
    array = pa.array(values)
    for splits in nested_splits:
        array = pa.ListArray.from_arrays(splits, array)
    return array


def main() -> None:
    shards, features, codec, output = arguments()
    os.makedirs(output)
    batches = (
        pa.record_batch({name: column(*parts) for name, parts in columns.items()})
        for columns in dataset(sorted(glob(shards)), features).as_numpy_iterator()
    )
    group = [next(batches)]
    with pq.ParquetWriter(f"{output}/part", group[0].schema, compression=codec) as writer:
        for batch in batches:
            if len(group) == BATCHES_IN_A_ROW_GROUP:
                writer.write_table(pa.Table.from_batches(group))
                group = []
            group.append(batch)
        writer.write_table(pa.Table.from_batches(group))


if __name__ == "__main__":
    main()
