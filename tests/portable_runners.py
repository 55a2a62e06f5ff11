"""Real portable runners for tests. What they need is fetched into .cache/ on first use."""

import contextlib
import gzip
import os
import shlex
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import requests
from apache_beam import __version__ as beam_version
from apache_beam.portability.api import beam_fn_api_pb2_grpc
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

from tests.commands import PROJECT, manifest, rejects, rows, run
from tests.records import SHARED, frames, record

WITH_THIS_PYTHON = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

ANY_BUDGET = ["--max_rejected=100%", "--max_damaged_bytes=100%"]


def damaged_input(folder):
    """Folders of damaged shards, with ../shared's where it is present, and their schema."""
    payloads = [record({"id": id, "blob": b"x" * id}, {"ts": [id, 1 << 40]}) for id in range(20)]
    sound, nested = frames(payloads), record({"id": 0, "blob": frames(payloads)})
    shards = {
        "cut": sound[:-9],
        "cut-gzip": gzip.compress(sound)[:-40],
        "flipped-bit": sound[:30] + bytes([sound[30] ^ 1]) + sound[31:],
        "invalid": frames([b"\xff", record({"id": 1.5}), record({"blob": b""}), payloads[0]]),
        # Units that start inside this record take its frames for records, and must be redone.
        "nested": frames([nested, *payloads]),
        "stray-bytes": sound + b"stray bytes" + sound,
    }
    (folder / "in").mkdir()
    for name, content in shards.items():
        (folder / "in" / f"{name}.tfrecord").write_bytes(content)
    (folder / "schema.yaml").write_text(
        "{context: {id: {type: int64}, blob: {type: bytes}}, sequence: {ts: {type: int64}}}"
    )
    inputs = [folder / "in", *SHARED.glob("cases/damaged/input")]
    return inputs, folder / "schema.yaml"


def damaged_job(folder):
    inputs, schema = damaged_input(folder)
    flags = [f"--input={path}" for path in inputs]
    return [*flags, f"--schema={schema}", "--unit_bytes=257", *ANY_BUDGET]


def beam_program(name):
    """`prism`, or `boot`, which is the entry point of Beam's worker image."""
    path = PROJECT / ".cache" / f"beam-{beam_version}" / name
    if not path.exists():
        subprocess.run(
            [PROJECT / ".ci/install-prism"], check=True, env=os.environ | WITH_THIS_PYTHON
        )
    return path


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class FlinkCluster:
    """deploy/flink/cluster.sh, on free ports and in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        with (
            socket.create_server(("127.0.0.1", 0)) as rest,
            socket.create_server(("127.0.0.1", 0)) as pool,
        ):
            self.port = rest.getsockname()[1]
            self.environment = WITH_THIS_PYTHON | {
                "CLUSTER_DIR": str(folder),
                "FLINK_PORT": str(self.port),
                "WORKER_POOL_PORT": str(pool.getsockname()[1]),
            }

    def script(self, command):
        arguments = [PROJECT / "deploy/flink/cluster.sh", command]
        return subprocess.check_output(arguments, env=os.environ | self.environment, text=True)

    def flags(self):
        return self.script("flags").splitlines()

    def get(self, path):
        return requests.get(f"http://127.0.0.1:{self.port}/v1/{path}", timeout=30).json()

    def last_job(self):
        return max(self.get("jobs/overview")["jobs"], key=lambda job: job["start-time"])

    def pids(self, role=""):
        files = self.folder.glob(f"pid/*{role}.pid")
        return [int(pid) for file in files for pid in file.read_text().split()]


def python_without_seqbeam(folder):
    """A new environment with every package of this one but seqbeam."""
    venv.create(folder, symlinks=True)
    libraries = folder / "libraries"
    libraries.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "seqbeam" not in entry.name and entry.name not in ("pipelines", "schemas", "transforms"):
            (libraries / entry.name).symlink_to(entry)
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "libraries.pth").write_text(str(libraries))
    return folder / "bin/python"


@contextlib.contextmanager
def beam_worker_pool(python, folder):
    """The address of Beam's own pool, which starts workers with `boot` as its image does."""
    boot = folder / "boot"
    boot.write_text(f"""#!/bin/sh
        cd {shlex.quote(str(folder))}
        export PATH={shlex.quote(str(python.parent))}:$PATH PYTHONPATH= PIP_NO_INDEX=1
        export RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
        exec {shlex.quote(str(beam_program("boot")))} --semi_persist_dir=. "$@"
    """)
    boot.chmod(0o755)
    pool = BeamFnExternalWorkerPoolServicer(use_process=True, container_executable=str(boot))
    server = grpc.server(ThreadPoolExecutor())
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None)
        for worker in pool._worker_processes.values():
            worker.terminate()


def contents(output):
    """All that must be the same on every runner."""
    told = manifest(output)
    keys = ("run", "records", "rejected_by_reason", "reject_examples", "damaged", "inputs")
    keys += ("decoder",)  # The workers load the extension wherever this process does.
    return rows(output), rejects(output), {key: told[key] for key in keys}


def assert_same_as_local(job, runner_flags, folder):
    """Runs `parse` here and on a runner, and returns the manifest of the second."""
    run("parse", *job, "--output", folder / "local")
    run("parse", *job, "--output", folder / "runner", *runner_flags)
    assert rows(folder / "local")
    assert contents(folder / "runner") == contents(folder / "local")
    run("verify", "--output", folder / "runner")
    return manifest(folder / "runner")
