"""Where one core's time goes in the fused step."""

import io
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from benchmarks.workloads import Dataset
from seqbeam.transforms.dataset.manifest import Settings
from seqbeam.transforms.formats.table import FORMATS
from seqbeam.transforms.parsing.decoders.tensorflow.op import NativeOp
from seqbeam.transforms.parsing.parser import Parser
from seqbeam.transforms.records.batches import UnitReader, whole
from seqbeam.transforms.records.shards import match_shards
from seqbeam.transforms.storage.schema_files import load_schema
from seqbeam.transforms.storage.schemes import storage_for

STAGES = ("read and checksum", "bare op", "screen, validate, to Arrow", "write Parquet")


def milliseconds_per_mebibyte(data: Dataset) -> dict[str, float]:
    """Processor time over the first shard."""
    schema, spent = load_schema(data.schema), Counter[str]()
    shard = match_shards([str(data.shards)], storage_for).shards[0]
    parser, op = Parser(schema), NativeOp(schema.columns)
    parser.parse([])
    encoder = FORMATS[Settings().format].for_schema(schema, Settings()).open_writer(io.BytesIO())
    read, bare, rest, write = STAGES

    def timed(stage: str, call: Callable[..., Any], *arguments: Any) -> Any:
        started = time.process_time()
        result = call(*arguments)
        spent[stage] += time.process_time() - started
        return result

    batches = iter(UnitReader(whole(shard), storage_for, limit=parser.batch_limit))
    while batch := timed(read, next, batches, None):
        timed(bare, op, batch.payloads)
        timed(write, encoder.write, timed(rest, parser.parse, batch.payloads).batch)
    timed(write, encoder.close)
    spent[rest] -= spent[bare]
    return {stage: 1000 * spent[stage] / (shard.size / 2**20) for stage in STAGES}
