"""Prints records as JSON lines. It needs no schema, and starts no pipeline."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from seqbeam.pipelines.cli import flags as values, terminal
from seqbeam.pipelines.cli.command import command, run_process
from seqbeam.pipelines.cli.flags import Flags
from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.transforms.parsing.preview import Preview
from seqbeam.transforms.records.batches import BatchLimit, UnitReader, whole
from seqbeam.transforms.records.shards import Shard, StorageOf, match_shards
from seqbeam.transforms.words import plural


@command
def main(arguments: list[str]) -> None:
    parser = Flags("peek", __doc__)
    parser.add_input()
    parser.add_argument(
        "--limit",
        type=_limit,
        default=10,
        metavar="N",
        help="lines to print, or `all` (default: 10)",
    )
    parser.add_argument("--full", action="store_true", help="shorten no list or value")
    flags, storage_arguments = parser.read(arguments)
    storage_of = Launcher(storage_arguments, parser.names).storage_of
    shards = match_shards(flags.input, storage_of, allow_missing_shards=True).shards
    preview = Preview(None, None, None) if flags.full else Preview()
    printed = 0
    for printed, entry in enumerate(_entries(shards, storage_of, preview), 1):
        if not terminal.say(_json_line(entry)) or printed == flags.limit:
            break
    if not printed:
        terminal.warn(f"there is no record in {plural(len(shards), 'shard')}.")


def _limit(text: str) -> int | None:
    try:
        return None if text.lower() == "all" else values.positive(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither 1 or more, nor `all`") from None


def _entries(
    shards: Sequence[Shard], storage_of: StorageOf, preview: Preview
) -> Iterator[dict[str, Any]]:
    for shard in shards:
        # With no room, a batch is one run of records or one fault, so they come in file order.
        for batch in UnitReader(whole(shard), storage_of, limit=BatchLimit(bytes=0)):
            for offset, payload in zip(batch.offsets.tolist(), batch.payloads, strict=True):
                yield {"file": shard.path, "offset": offset, **preview.record(payload)}
            for _, fault in batch.faults:
                place = {"file": shard.path, "offset": fault.offset, "length": fault.length}
                yield place | preview.fault(fault.reason, fault.message, fault.data)


def _json_line(entry: dict[str, Any]) -> str:
    """Letters of any script stay readable, and what a terminal would obey gets a JSON escape."""
    is_unicode = (sys.stdout.encoding or "utf-8").lower() == "utf-8"
    line = json.dumps(entry, ensure_ascii=not is_unicode)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in line)


if __name__ == "__main__":
    run_process(main)
