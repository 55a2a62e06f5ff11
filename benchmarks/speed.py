"""seqbeam beside its peers, on the same files and cores, timed as whole processes."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import chart, stages, workloads
from benchmarks.measure import Contender, alternate, print_table, seqbeam_parse
from benchmarks.peers import Feature

NAMES = ("clicks", "chars", "video", "speech")
# The module of each, and the codec that its writer has by default.
PEERS = {
    "tfx-bsl": ("tfx_source", "none"),
    "tf.data script": ("tf_data_script", "snappy"),
    "Beam, protobuf": ("beam_protobuf", "none"),
}
SLOW_PEER, SLOW_PEER_SHARE = "Beam, protobuf", 16
OWN = {"seqbeam": "compiled", "seqbeam on the op": "tensorflow"}


def _peer(module: str, codec: str, workload: str, data: workloads.Dataset) -> Contender:
    columns = workloads.WORKLOADS[workload].schema.columns
    features = [Feature(c.key, c.feature.type, not c.feature.shape, c.is_sequence) for c in columns]
    listing = data.schema.with_name("features.json")
    listing.write_text(json.dumps(features))
    return Contender(
        f"benchmarks.peers.{module}", data.shards, [data.shards, listing, codec], data.records
    )


def _contenders(
    workload: str, flags: argparse.Namespace, folder: Path
) -> Iterator[tuple[tuple[str, str], Contender, float]]:
    """Each tool and codec, with the MiB that it reads."""
    for tool in ("seqbeam", *flags.peers):
        size = (flags.mebibytes << 20) // (SLOW_PEER_SHARE if tool == SLOW_PEER else 1)
        data = workloads.make(workload, folder, size, seed=flags.seed)
        if tool in OWN:
            yield (tool, "zstd"), seqbeam_parse(data, f"--decoder={OWN[tool]}"), data.bytes / 2**20
            continue
        module, default_codec = PEERS[tool]
        for codec in ("zstd", default_codec):
            yield (tool, codec), _peer(module, codec, workload, data), data.bytes / 2**20


def compare(flags: argparse.Namespace, folder: Path) -> None:
    best_rates: dict[str, dict[str, float]] = {}
    rows, stage_rows = [], []
    for workload in flags.workloads:
        entrants, best = (
            list(_contenders(workload, flags, folder)),
            best_rates.setdefault(workload, {}),
        )
        contenders = {" with ".join(label): contender for label, contender, _ in entrants}
        results = alternate(contenders, flags.runs, folder).values()
        for ((tool, codec), _, size), result in zip(entrants, results, strict=True):
            rate = size / result.seconds
            best[tool] = max(rate, best.get(tool, 0))
            speed = [result.spread, f"{rate:,.0f}", f"{best['seqbeam'] / rate:.2f}"]
            sizes = [f"{result.peak_bytes / 2**20:,.0f}", f"{result.output_bytes / 2**20:,.1f}"]
            rows.append([workload, tool, codec, f"{size:,.0f}", *speed, *sizes])
        data = workloads.make(workload, folder, flags.mebibytes << 20, seed=flags.seed)
        spent = stages.milliseconds_per_mebibyte(data)
        stage_rows.append([workload, *(f"{milliseconds:.1f}" for milliseconds in spent.values())])
    header = ["workload", "tool", "codec", "input MiB", "seconds", "MiB/s"]
    print_table([*header, "seqbeam is times as fast", "peak MiB", "output MiB"], rows)
    print_table(["CPU ms per MiB", *stages.STAGES], stage_rows)
    if flags.chart:
        chart.draw(best_rates, flags.chart)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=2048)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    others = ["seqbeam on the op", *PEERS]
    parser.add_argument("--peers", nargs="*", choices=others, default=others)
    parser.add_argument("--chart", type=Path, help="where to save a picture of the rates")
    parser.add_argument("--folder", type=Path, help="keeps the data for the next run")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        compare(flags, flags.folder or Path(temporary))


if __name__ == "__main__":
    main()
