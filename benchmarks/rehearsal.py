"""Rehearses a run of 100 TB: the real planning, proof, merges and commit, on made-up receipts.

Each step that one machine does alone runs in a process of its own, which is timed and weighed.
Of the tasks that all workers share, the first is timed, and the others run with no delays.
"""

import argparse
import dataclasses
import itertools
import multiprocessing
import pickle
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

import seqbeam
from benchmarks import workloads
from benchmarks.measure import print_table
from benchmarks.slow_store import SlowStore
from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.transforms.dataset.manifest import DATA
from seqbeam.transforms.formats.protocol import PartFormat
from seqbeam.transforms.passes.parse import ParsePass
from seqbeam.transforms.runs.attempt import Attempt
from seqbeam.transforms.runs.job import Job
from seqbeam.transforms.runs.receipts import Account, RangeLedger
from seqbeam.transforms.runs.stages import Stage
from seqbeam.transforms.statistics.collector import Collector
from seqbeam.transforms.storage import s3

SHARD_BYTES = 100_000_000
SHARDS_PER_UNIT = 10
SCHEMA = workloads.WORKLOADS["clicks"].schema
_MARK = b"made up"  # Stands for a unit's statistics, of which 100,000 copies would take gigabytes.


class Cost(NamedTuple):
    step: str
    tasks: int  # 0 for a serial step.
    seconds: float
    peak_bytes: int


@dataclasses.dataclass(frozen=True)
class MadeUpPass(ParsePass):
    """Reads nothing. Its merges are real, but that of 64 equal states is done only once."""

    state: bytes

    def work(self, job: Job, attempt: Attempt) -> Account:
        with attempt.parts(DATA, PartFormat(_OneByte, 1, "parquet")) as parts:
            parts.write(_ONE_ROW)
        attempt.keep_state(_MARK)
        sizes = {"uncompressed_bytes": SHARD_BYTES, "accepted_bytes": SHARD_BYTES}
        ledgers = [RangeLedger(records=62_000, **sizes)] * len(attempt.unit.ranges)
        return Account(start=0, end=SHARD_BYTES, ledgers=ledgers)

    def merge(self, job: Job, states: Iterable[bytes]) -> bytes:
        states = tuple(self.state if state == _MARK else state for state in states)
        if states not in _merged:
            _merged[states] = super().merge(job, states)
        return _merged[states]


_merged: dict[tuple[bytes, ...], bytes] = {}
_ONE_ROW = pa.record_batch({"any": [0]})


class _OneByte:
    def __init__(self, sink: Any) -> None:
        self.write, self.close = lambda _: sink.write(b"."), lambda: None


def _use_store(database: Path) -> None:
    SlowStore.database = database
    SlowStore.connect()
    s3.S3Storage = SlowStore  # type: ignore[assignment, misc]


def _peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def _list_tasks(stage: Stage, job: Job, tasks_file: Path) -> Cost:
    started = time.perf_counter()
    tasks = stage.tasks(job)
    cost = Cost(f"{stage.name}, alone", 0, time.perf_counter() - started, _peak_bytes())
    tasks_file.write_bytes(pickle.dumps(tasks))
    return cost


def _do_tasks(stage: Stage, job: Job, tasks_file: Path) -> Cost:
    first, *others = pickle.loads(tasks_file.read_bytes())
    started = time.perf_counter()
    stage.run(job, first)
    seconds, SlowStore.delay = time.perf_counter() - started, 0
    for task in others:
        stage.run(job, task)
    return Cost(f"{stage.name}, each task", 1 + len(others), seconds, 0)


def rehearse(units: int, folder: Path) -> list[Cost]:
    database, costs, waited = folder / "store.db", [], [0.0]
    _use_store(database)
    shards = range(units * SHARDS_PER_UNIT)
    SlowStore().pretend(
        (f"s3://logs/clicks/{n // 1000:04d}/{n:07d}.gz", SHARD_BYTES) for n in shards
    )
    collector = Collector(SCHEMA)
    records = itertools.islice(workloads.records("clicks", 0), 5000)
    collector.add(seqbeam.parse_records(records, SCHEMA).batch)
    made_up = MadeUpPass(collector.to_bytes())

    def run_stages(_: Launcher, job: Job, stages: Sequence[Stage], on_poll: Any) -> None:
        started, job = time.perf_counter(), dataclasses.replace(job, work=made_up)
        for stage in stages:
            for step in (_list_tasks, _do_tasks)[: 1 + bool(stage.do)]:
                with multiprocessing.get_context("spawn").Pool(1, _use_store, [database]) as pool:
                    costs.append(pool.apply(step, (stage, job, folder / "tasks")))
                print(costs[-1], file=sys.stderr)
        waited[0] += time.perf_counter() - started

    Launcher.run = run_stages  # type: ignore[assignment, method-assign]
    started = time.perf_counter()
    summary = seqbeam.parse(
        "s3://logs/clicks",
        "s3://tables/clicks",
        SCHEMA,
        unit_bytes=SHARDS_PER_UNIT * SHARD_BYTES,
        statistics=True,
        max_rejected="100%",  # Or the launcher would try the first records, and there are none.
    )
    if (summary.shards, summary.parts) != (len(shards), units):
        raise SystemExit(f"the rehearsal published {summary}")
    return [Cost("launcher", 0, time.perf_counter() - started - waited[0], _peak_bytes()), *costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        costs = rehearse(parser.parse_args().units, Path(folder))
    rows = [[c.step, c.tasks or "", f"{c.seconds:.1f}", c.peak_bytes >> 20 or ""] for c in costs]
    total = ["all serial steps", "", f"{sum(c.seconds for c in costs if not c.tasks):.0f}", ""]
    print_table(["step", "tasks", "seconds", "peak MiB"], [*rows, total])


if __name__ == "__main__":
    main()
