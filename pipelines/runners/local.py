"""The DirectRunner, as Beam's embedded FnApiRunner on all cores.

Beam's own DirectRunner first tries to download Prism, with no time-out.
"""

import contextlib
import logging
import os
import shlex
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability import local_job_service
from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.runners.portability.portable_runner import JobServiceHandle
from apache_beam.runners.worker.log_handler import LOGENTRY_TO_LOG_LEVEL_MAP
from apache_beam.transforms.environments import SubprocessSDKEnvironment

from seqbeam.pipelines.runners import host
from seqbeam.transforms.errors import RunError
from seqbeam.transforms.runs.job import Job

# Threads share their imports, and scale until the GIL is always held. The compiled decoder leaves
# little work that holds it; the op, protobuf and a user's function leave more.
_MAX_THREADS = 4
_MAX_THREADS_WHEN_COMPILED = 8

# Beam warns that its embedded workers do not run side by side. They do, in threads.
logging.getLogger(fn_runner.__name__).addFilter(lambda record: "in_memory" not in str(record.msg))


def prepare(options: PipelineOptions) -> None:
    direct = options.view_as(DirectOptions)
    if not _is_given(options, "--direct_num_workers") or direct.direct_num_workers < 1:
        has_affinity = hasattr(os, "sched_getaffinity")
        direct.direct_num_workers = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count()


def _is_given(options: PipelineOptions, name: str) -> bool:
    return any(flag.partition("=")[0] == name for flag in options._flags)


def worker_cores(options: PipelineOptions) -> int:
    return int(options.view_as(DirectOptions).direct_num_workers)


def uses_processes(options: PipelineOptions, job: Job) -> bool:
    if _is_given(options, "--direct_running_mode"):
        return bool(options.view_as(DirectOptions).direct_running_mode == "multi_processing")
    is_compiled = job.decoder == "compiled" and job.settings.map is None
    return worker_cores(options) > (_MAX_THREADS_WHEN_COMPILED if is_compiled else _MAX_THREADS)


def run(
    graph: beam.PTransform,
    options: PipelineOptions,
    job: Job,
    fail: Callable[[BaseException], None],
) -> None:
    in_processes = uses_processes(options, job)
    if job.decoder == "tensorflow" and not in_processes:
        with host.lean_imports():
            import tensorflow  # noqa: F401
    pipeline = beam.Pipeline(*_runner(options, in_processes))
    pipeline.apply(graph, pipeline)
    with _supervised(fail) if in_processes else contextlib.nullcontext():
        pipeline.run()


def _runner(
    options: PipelineOptions, in_processes: bool
) -> tuple[fn_runner.FnApiRunner, PipelineOptions]:
    """The runner, and the options to build its pipeline with."""
    # Threads need no gRPC, and processes come from the environment below.
    embedded = PipelineOptions.from_dictionary(options.get_all_options(drop_default=True))
    embedded.view_as(DirectOptions).direct_running_mode = "in_memory"
    if not in_processes:
        return fn_runner.FnApiRunner(), embedded
    worker = f"exec {shlex.quote(sys.executable)} -m seqbeam.pipelines.runners.worker"
    provision = beam_provision_api_pb2.ProvisionInfo(
        retrieval_token="unused",
        pipeline_options=JobServiceHandle.encode_pipeline_options(embedded.get_all_options()),
    )
    return fn_runner.FnApiRunner(
        SubprocessSDKEnvironment.from_command_string(worker),
        provision_info=fn_runner.ExtendedProvisionInfo(provision),
    ), embedded


def loopback_ports() -> AbstractContextManager[Any]:
    """Beam's worker ports would listen on every interface."""
    make_server = grpc.server

    def make_loopback_server(*args: Any, **kwargs: Any) -> Any:
        server = make_server(*args, **kwargs)
        listen = server.add_insecure_port
        server.add_insecure_port = lambda address: listen(address.replace("[::]", "localhost"))
        return server

    return _replaced(grpc, "server", make_loopback_server)


@contextlib.contextmanager
def _supervised(fail: Callable[[BaseException], None]) -> Iterator[None]:
    """Beam would wait for ever for a dead worker."""
    report = threading.excepthook

    def notice_death(event: threading.ExceptHookArgs) -> None:
        if event.thread and event.thread.name == "run_worker":
            fail(RunError(f"a worker process died: {event.exc_value}. Was it out of memory?"))
        elif not isinstance(event.exc_value, grpc.RpcError):  # Its connections break with it.
            report(event)

    with (
        loopback_ports(),
        _replaced(threading, "excepthook", notice_death),
        _replaced(local_job_service.BeamFnLoggingServicer, "Logging", _relay_logs),
    ):
        yield


def _relay_logs(_: Any, bundles: Iterator[Any], context: Any = None) -> Iterator[Any]:
    """Beam logs what a worker says under its own name, which would silence a user's function."""
    for bundle in bundles:
        for entry in bundle.log_entries:
            logger = logging.getLogger(host.library_at(entry.log_location) or "worker")
            logger.log(LOGENTRY_TO_LOG_LEVEL_MAP[entry.severity], "%s", entry.message)
    return iter(())


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)
