"""Options for Flink. A cluster is asked first, through its REST API, what it can run."""

import argparse
import hashlib
import os
import re
import shutil
from typing import Any

import requests
from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    GoogleCloudOptions,
    JobServerOptions,
    PipelineOptions,
    PortableOptions,
    SetupOptions,
)
from apache_beam.runners.portability.flink_runner import MAGIC_HOST_NAMES, FlinkRunner
from apache_beam.utils.subprocess_server import JavaJarServer

from seqbeam.pipelines.cli import terminal
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.storage.protocol import is_remote

_TIMEOUT_SECONDS = 30
_ENDED = ("FINISHED", "FAILED", "CANCELED")


class _JavaOptions(PipelineOptions):
    """An option of Beam's Java runner, which Python does not declare."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--execution_mode_for_batch")


def has_cluster(options: PipelineOptions) -> bool:
    """Without one, Beam runs a small Flink inside its job server."""
    return options.view_as(FlinkRunnerOptions).flink_master not in MAGIC_HOST_NAMES


def prepare(options: PipelineOptions, output: str) -> None:
    if has_cluster(options):
        _prepare_for_cluster(options, output)
    else:
        _check_java(options)
    options.view_as(FlinkRunnerOptions).flink_job_server_jar = _job_server_jar(options)


def cancel(options: PipelineOptions) -> None:
    # Beam's own `cancel` posts to a path that Flink does not have.
    for job in _active_jobs(options):
        _request(options, f"jobs/{job}?mode=cancel", "PATCH")


def _check_java(options: PipelineOptions) -> None:
    java = options.view_as(JobServerOptions).job_server_java_launcher
    if not shutil.which(java):
        raise UsageError(
            f"With no --flink_master, Flink runs on this machine, and `{java}` was not found. "
            "Install Java, or name it with --job_server_java_launcher."
        )


def _prepare_for_cluster(options: PipelineOptions, output: str) -> None:
    flink = options.view_as(FlinkRunnerOptions)
    flink.flink_master = FlinkRunner.add_http_scheme(flink.flink_master).rstrip("/")
    # A job that is uploaded whole carries its own artifacts, so it needs no Java here, no disk
    # shared with the cluster, and no launcher once it runs.
    flink.flink_submit_uber_jar = True
    flink.flink_version = _version(options)
    _fit_to_cluster(options)
    _claim_job_name(options, output)
    _prepare_for_lost_task_managers(options)


def _version(options: PipelineOptions) -> str:
    config = _request(options, "config")
    if "flink-version" not in config:
        raise _not_flink(options, "it tells no version")
    version = ".".join(config["flink-version"].split(".")[:2])
    if version not in FlinkRunnerOptions.PUBLISHED_FLINK_VERSIONS:
        raise UsageError(
            f"{_url(options)} runs Flink {config['flink-version']}, and this Beam supports "
            f"{', '.join(FlinkRunnerOptions.PUBLISHED_FLINK_VERSIONS)}. Use one of those."
        )
    if not config["features"]["web-submit"]:
        raise UsageError(
            f"{_url(options)} takes no uploaded jobs. Use a session cluster with "
            "web.submit.enable: true, or give the --job_endpoint of a Beam job server."
        )
    return version


def _fit_to_cluster(options: PipelineOptions) -> None:
    cluster = _request(options, "overview")
    flink = options.view_as(FlinkRunnerOptions)
    if flink.parallelism < 1:
        if not cluster["slots-total"]:
            raise UsageError(
                f"{_url(options)} has no task manager. Start one, or give --parallelism if the "
                "cluster starts them on demand."
            )
        flink.parallelism = cluster["slots-total"]
    loopback = options.view_as(PortableOptions).environment_type == "LOOPBACK"
    if loopback and cluster["taskmanagers"] > 1:
        raise UsageError(
            f"{_url(options)} has {cluster['taskmanagers']} task managers, and LOOPBACK workers "
            "can serve only one. Use --environment_type=EXTERNAL with a worker pool."
        )


def _prepare_for_lost_task_managers(options: PipelineOptions) -> None:
    java = options.view_as(_JavaOptions)
    # Pipelined stages need all their slots at once, so they would wait for the lost ones.
    java.execution_mode_for_batch = java.execution_mode_for_batch or "BATCH_FORCED"
    # Only the cluster can ask for retries: a batch job ignores --number_of_execution_retries.
    settings = _request(options, "jobmanager/config")
    if not any(setting["key"].startswith("restart-strategy") for setting in settings):
        terminal.log.warning(
            f"{_url(options)} will fail the job if it loses a task manager. "
            "Set restart-strategy.type in its configuration, and it will retry."
        )


def _claim_job_name(options: PipelineOptions, output: str) -> None:
    """The name follows from the output, so that a second job on one folder can be refused."""
    naming = options.view_as(GoogleCloudOptions)
    if not naming.job_name:
        place = output.rstrip("/") if is_remote(output) else os.path.realpath(output)
        words = re.findall("[a-z0-9]+", os.path.basename(place).lower()[-40:])
        digest = hashlib.sha256(os.fsencode(place)).hexdigest()[:12]
        naming.job_name = "-".join(["seqbeam", *words, digest])
    if jobs := _active_jobs(options):
        raise UsageError(
            f"The Flink job {naming.job_name} is still running, and only one job at a time may "
            f"write to {output}. Wait for it, or cancel it at "
            f"{_url(options)}/#/job/running/{jobs[0]}"
        )


def _active_jobs(options: PipelineOptions) -> list[str]:
    name = options.view_as(GoogleCloudOptions).job_name
    jobs = _request(options, "jobs/overview")["jobs"]
    return [job["jid"] for job in jobs if job["name"] == name and job["state"] not in _ENDED]


def _job_server_jar(options: PipelineOptions) -> str:
    flink = options.view_as(FlinkRunnerOptions)
    url = flink.flink_job_server_jar or JavaJarServer.path_to_beam_jar(
        f":runners:flink:{flink.flink_version}:job-server:shadowJar",
        maven_repository_url=options.view_as(SetupOptions).maven_repository_url,
    )
    try:
        return JavaJarServer.local_jar(url, options.view_as(JobServerOptions).jar_cache_dir)
    except (OSError, RuntimeError):
        raise UsageError(
            f"Beam's job server could not be fetched from {url}. Name a copy with "
            "--flink_job_server_jar: `deploy/flink/cluster.sh install` builds one for Flink 1.20."
        ) from None


def _url(options: PipelineOptions) -> str:
    return options.view_as(FlinkRunnerOptions).flink_master


def _request(options: PipelineOptions, path: str, method: str = "GET") -> Any:
    try:
        response = requests.request(method, f"{_url(options)}/v1/{path}", timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        return response.json()
    except requests.RequestException as error:
        cause = type(error).__name__ if error.response is None else error.response.status_code
        raise _not_flink(options, cause) from None


def _not_flink(options: PipelineOptions, cause: object) -> UsageError:
    return UsageError(
        f"--flink_master={_url(options)} is not the REST address of a running Flink cluster "
        f"({cause}). Give the address of Flink's web page, usually on port 8081."
    )
