"""tf.Transform: two vocabularies, a z-score and the last 50 steps, fitted and applied to clicks.

Runs as `python -m ... SHARDS OUTPUT`, with tensorflow-transform and tf-keras on the path. It has
the settings that were found fastest: the input is read twice, and not held, in batches of 4,096.
"""

import sys
import tempfile
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio import tensor_representation_util
from tfx_bsl.tfxio.tf_sequence_example_record import TFSequenceExampleRecord

from benchmarks.peers.beam_processes import pipeline

BATCH_RECORDS = 4096
STEPS = 50
CONTEXT = {"user_id": "INT", "country": "BYTES", "age": "FLOAT", "segments": "INT"}
LISTS = {
    "item_id": "INT",
    "timestamp": "INT",
    "action": "BYTES",
    "dwell": "FLOAT",
    "category": "BYTES",
}
_RESULT_TYPES = {"INT": pa.int64(), "FLOAT": pa.float32(), "BYTES": pa.large_binary()}


def input_schema() -> schema_pb2.Schema:
    schema, tensors = schema_pb2.Schema(), {}
    lists = schema.feature.add(name="##SEQUENCE##", type="STRUCT").struct_domain
    for name, kind in (CONTEXT | LISTS).items():
        (lists if name in LISTS else schema).feature.add(name=name, type=kind)
        tensors[name] = schema_pb2.TensorRepresentation()
        path = ["##SEQUENCE##", name] if name in LISTS else [name]
        tensors[name].ragged_tensor.feature_path.step.extend(path)
    tensor_representation_util.SetTensorRepresentationsInSchema(schema, tensors)
    return schema


def preprocess(inputs: dict[str, Any]) -> dict[str, Any]:
    lists = {name: inputs[name].merge_dims(1, 2) for name in LISTS}
    for name in ("item_id", "category"):
        lists[name] = tft.compute_and_apply_vocabulary(lists[name], num_oov_buckets=1)
    lists["dwell"] = lists["dwell"].with_flat_values(tft.scale_to_z_score(lists["dwell"].values))
    return {name: inputs[name] for name in CONTEXT} | {
        name: steps[:, -STEPS:] for name, steps in lists.items()
    }


def main() -> None:
    shards, output = sys.argv[1:]
    source = TFSequenceExampleRecord(f"{shards}/*", ["benchmark"], schema=input_schema())
    kinds = CONTEXT | LISTS | {"category": "INT"}
    columns = pa.schema({name: pa.large_list(_RESULT_TYPES[kind]) for name, kind in kinds.items()})
    with (
        tempfile.TemporaryDirectory() as temporary,
        pipeline() as graph,
        tft_beam.Context(temporary, use_deep_copy_optimization=True),
    ):
        dataset = graph | source.BeamSource(BATCH_RECORDS), source.TensorAdapterConfig()
        (rows, _), _ = dataset | tft_beam.AnalyzeAndTransformDataset(
            preprocess, output_record_batches=True
        )
        tables = rows | beam.MapTuple(lambda batch, _: pa.table(batch).select(columns.names))
        tables | beam.io.WriteToParquetBatched(f"{output}/part", columns, codec="zstd")


if __name__ == "__main__":
    main()
