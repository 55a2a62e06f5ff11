"""tfx-bsl's TFSequenceExampleRecord source into WriteToParquetBatched."""

import apache_beam as beam
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio.tf_sequence_example_record import TFSequenceExampleRecord

from benchmarks.peers import arguments
from benchmarks.peers.beam_processes import pipeline

TYPES = {"int64": "INT", "float32": "FLOAT", "string": "BYTES", "bytes": "BYTES"}


def main() -> None:
    shards, features, codec, output = arguments()
    schema = schema_pb2.Schema()
    lists = schema.feature.add(name="##SEQUENCE##", type="STRUCT").struct_domain
    for feature in features:
        parent = lists if feature.is_sequence else schema
        parent.feature.add(name=feature.name, type=TYPES[feature.type])
    source = TFSequenceExampleRecord(shards, ["benchmark"], schema=schema)
    with pipeline() as graph:
        tables = graph | source.BeamSource() | beam.Map(lambda batch: pa.table(batch))
        tables | beam.io.WriteToParquetBatched(f"{output}/part", source.ArrowSchema(), codec=codec)


if __name__ == "__main__":
    main()
