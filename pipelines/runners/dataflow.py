"""Sets up a Dataflow job, and names all that is wrong with it before anything is written."""

import contextlib
import hashlib
import re
from collections.abc import Iterator, Sequence

import google.auth
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    SetupOptions,
    StandardOptions,
    TestOptions,
    WorkerOptions,
)
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.runners.dataflow import DataflowRunner
from apache_beam.runners.dataflow.internal import apiclient
from apache_beam.runners.runner import PipelineResult
from google.api_core.exceptions import ClientError, Conflict
from google.auth.exceptions import DefaultCredentialsError
from google.cloud.dataflow_v1beta3 import ListJobsRequest

from seqbeam.pipelines.runners.staging import ship_code
from seqbeam.transforms.errors import UsageError
from seqbeam.transforms.storage.protocol import is_remote, join

_DISK_GB = 50  # Dataflow's 25 must also hold an image with TensorFlow, and parts in the making.
_ASSUMED_WORKERS = 32  # For cutting units when autoscaling has been given no limit.
_BEAMS_OWN_IMAGE = re.compile(r"(apache|cloud-dataflow/v1beta3)/beam_python[\d.]+_sdk\b")
_REQUIRED = {
    "project": ("my-project", "the ID of the project that runs the job"),
    "region": ("us-central1", "best that of the buckets"),
    "temp_location": ("gs://my-bucket/temp", "where Dataflow stages the job"),
}


def prepare(options: PipelineOptions, paths: Sequence[str]) -> None:
    """Checks `options` and sets their defaults. `paths` are the output, then the inputs."""
    cloud = options.view_as(GoogleCloudOptions)
    dry_run = options.view_as(TestOptions).dry_run
    _set_defaults(options, paths[0])
    if dry_run:  # It needs no account, and no worker will look for the files.
        for name, (example, _) in _REQUIRED.items():
            setattr(cloud, name, getattr(cloud, name) or example)
    else:
        cloud.region = cloud.region or DataflowRunner().get_default_gcp_region()

    faults = [*_option_faults(options), *_overlaps(cloud, paths)]
    if not dry_run:
        faults += [
            f"{path} is on this machine, where no worker can reach it. Use a gs:// path."
            for path in paths
            if not is_remote(path)
        ]
    if faults:
        raise UsageError("\n  ".join(["Dataflow cannot run this job:", *faults]))

    image = options.view_as(WorkerOptions).sdk_container_image
    if not image or _BEAMS_OWN_IMAGE.search(image):
        ship_code(options)
    if not dry_run:
        _check_credentials(cloud)
        # Under a Flex Template the active job of this name is the very one being launched.
        if not cloud.template_location:
            _check_name_is_free(options)


def job_name(output: str) -> str:
    """One name for one folder: Dataflow runs only one job of a name at a time."""
    folder = output.rstrip("/")
    readable = re.sub("[^A-Za-z0-9]+", "-", folder.rpartition("://")[2]).lower()[-40:]
    digest = hashlib.sha256(folder.encode()).hexdigest()[:8]
    return re.sub("-+", "-", f"seqbeam-{readable}-{digest}")


def worker_cores(options: PipelineOptions) -> int:
    """How many cores the job can grow to."""
    workers = options.view_as(WorkerOptions)
    cores = re.search(r"-(\d+)", workers.machine_type or "")  # n2-standard-4, n2-custom-4-8192
    count = workers.max_num_workers or workers.num_workers or _ASSUMED_WORKERS
    return count * (int(cores[1]) if cores else 1)


def console_url(options: PipelineOptions, result: PipelineResult) -> str | None:
    """Where to watch the job. None after a dry run or a template, which start none."""
    if not getattr(result, "has_job", False):
        return None
    return _console_url(options.view_as(GoogleCloudOptions), result.job_id())


@contextlib.contextmanager
def submission_errors(options: PipelineOptions) -> Iterator[None]:
    """Turns the service's refusals into UsageErrors."""
    cloud = options.view_as(GoogleCloudOptions)
    try:
        yield
    except (apiclient.DataflowJobAlreadyExistsError, Conflict) as error:
        raise _name_taken(cloud, "") from error
    except ClientError as error:
        raise UsageError(
            f"Google Cloud refused the job in project {cloud.project}, region {cloud.region}: "
            f"{error.message}"
        ) from error


def _set_defaults(options: PipelineOptions, output: str) -> None:
    cloud = options.view_as(GoogleCloudOptions)
    cloud.job_name = cloud.job_name or job_name(output)
    cloud.temp_location = cloud.temp_location or cloud.staging_location
    workers = options.view_as(WorkerOptions)
    workers.disk_size_gb = workers.disk_size_gb or _DISK_GB
    setup = options.view_as(SetupOptions)
    if setup.sdk_location == "default":
        setup.sdk_location = "container"


def _option_faults(options: PipelineOptions) -> Iterator[str]:
    cloud = options.view_as(GoogleCloudOptions)
    for name, (example, meaning) in _REQUIRED.items():
        if not getattr(cloud, name):
            yield f"--{name} is missing: {meaning}, as in --{name}={example}."
    if cloud.region and (zone := re.fullmatch(r"(.+\d)-[a-z]", cloud.region)):
        yield f"--region={cloud.region} is a zone. Use --region={zone[1]}."
    if options.view_as(StandardOptions).streaming or cloud.update:
        yield "This is a batch job. Leave out --streaming and --update."

    # Beam's checks one by one. Its own pass asks the network, makes a bucket when
    # --temp_location is wrong, and raises a ValueError only once the plan has been written.
    beam = PipelineOptionsValidator(options, DataflowRunner())
    for name in ("temp_location", "staging_location"):
        if getattr(cloud, name):
            yield from beam.validate_gcs_path(cloud, name)
    if cloud.project and cloud.region:
        # Only the names: this check would also refuse an emulator's --dataflow_endpoint.
        names = {"project": cloud.project, "region": cloud.region, "job_name": cloud.job_name}
        yield from beam.validate_cloud_options(GoogleCloudOptions([], **names))
    yield from options.view_as(WorkerOptions).validate(beam)


def _overlaps(cloud: GoogleCloudOptions, paths: Sequence[str]) -> Iterator[str]:
    for name in ("temp_location", "staging_location"):
        location = getattr(cloud, name)
        for path in paths:
            if location and join(location, "").startswith(join(path, "")):
                yield f"--{name} is inside {path}, so Dataflow's files would mix with the data."


def _check_credentials(cloud: GoogleCloudOptions) -> None:
    """Beam would look for them five times over, and then carry on without."""
    if cloud.no_auth:
        return
    try:
        google.auth.default()
    except DefaultCredentialsError as error:
        raise UsageError(
            "Dataflow needs Google credentials: run `gcloud auth application-default login`, "
            f"or add --dry_run to translate the job without submitting it. ({error})"
        ) from error


def _check_name_is_free(options: PipelineOptions) -> None:
    """The service would refuse too, but only after this launch had touched the other's work."""
    cloud = options.view_as(GoogleCloudOptions)
    request = ListJobsRequest(
        project_id=cloud.project, location=cloud.region, filter=ListJobsRequest.Filter.ACTIVE
    )
    # Beam's client, for its endpoint and credentials. Its own look-up misses a pending job.
    jobs = apiclient.DataflowApplicationClient(options)._jobs_client
    with submission_errors(options):
        for job in jobs.list_jobs(request, timeout=60):
            if job.name == cloud.job_name:
                raise _name_taken(cloud, f" ({_console_url(cloud, job.id)})")


def _name_taken(cloud: GoogleCloudOptions, where: str) -> UsageError:
    return UsageError(
        f"The Dataflow job {cloud.job_name} is still active{where}, and only one run at a time "
        "may use an output folder. Wait for it or cancel it, then run this again."
    )


def _console_url(cloud: GoogleCloudOptions, job_id: str) -> str:
    return (
        f"https://console.cloud.google.com/dataflow/jobs/{cloud.region}/{job_id}"
        f"?project={cloud.project}"
    )
