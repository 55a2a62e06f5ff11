"""Checks a finished output against its manifest: sizes, checksums, rows, ledger and strays."""

from seqbeam.pipelines.cli import flags as values, terminal
from seqbeam.pipelines.cli.command import command, run_process
from seqbeam.pipelines.cli.flags import Flags
from seqbeam.pipelines.cli.terminal import size
from seqbeam.pipelines.runners.launch import Launcher
from seqbeam.transforms.dataset.manifest import MANIFEST, ForeignManifestError, read_manifest
from seqbeam.transforms.errors import DataError, UsageError
from seqbeam.transforms.records.shards import locate
from seqbeam.transforms.words import plural

_SHOWN = 20


@command
def main(arguments: list[str]) -> None:
    parser = Flags("verify", __doc__)
    parser.add_argument("--output", required=True, type=values.path, metavar="DIR")
    flags, storage_arguments = parser.read(arguments)
    folder = locate(flags.output)
    storage = Launcher(storage_arguments, parser.names).storage_of(folder)
    if next(iter(storage.list(folder)), None) is None:
        raise UsageError(f"there is no output in {flags.output}. Check the path.")
    try:
        manifest = read_manifest(storage, folder)
    except ForeignManifestError as error:
        raise DataError(str(error)) from None
    if manifest is None:
        raise DataError(
            f"{flags.output} has no {MANIFEST}, so it is no finished output. Run the command "
            "that writes it again."
        )
    from seqbeam.transforms.dataset.verify import differences

    if found := differences(storage, folder, manifest):
        more = [f"and {len(found) - _SHOWN:,} more"] if len(found) > _SHOWN else []
        lines = [f"  {terminal.printable(line)}" for line in found[:_SHOWN] + more]
        cure = "Remove any stray. For the rest, restore a copy, or rerun with --overwrite."
        raise DataError("\n".join([f"{flags.output} differs from its manifest:", *lines, cure]))
    parts = manifest.files + manifest.rejected_files
    terminal.say(
        f"{flags.output} matches its manifest: {plural(manifest.records.written, 'record')}, "
        f"{plural(len(parts), 'part')}, {size(sum(part.bytes for part in parts))}."
        + (" It is a trial run." if manifest.trial else "")
    )


if __name__ == "__main__":
    run_process(main)
