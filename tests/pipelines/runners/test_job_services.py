"""`parse` and the public PTransforms on Beam's local job service, and on Prism."""

import apache_beam as beam
import grpc
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.local_job_service import LocalJobServicer

import seqbeam
from tests.commands import rejects, rows, run
from tests.portable_runners import (
    ANY_BUDGET,
    assert_same_as_local,
    beam_program,
    damaged_input,
    damaged_job,
)


@pytest.fixture(params=["portable", pytest.param("prism", marks=pytest.mark.prism)])
def runner(request):
    if request.param == "prism":
        yield ["--runner=PrismRunner", f"--prism_location={beam_program('prism')}"]
        return
    service = LocalJobServicer()
    endpoint = f"--job_endpoint=localhost:{service.start_grpc_server()}"
    yield ["--runner=PortableRunner", endpoint, "--environment_type=LOOPBACK"]
    service.stop()


def test_parse_exits_3_over_a_budget_and_gives_the_local_result_within_it(runner, tmp_path):
    job = damaged_job(tmp_path)
    refused = run(
        "parse", *job, "--max_rejected=0", "--output", tmp_path / "runner", *runner, expect=3
    )
    assert "--max_rejected" in refused.stderr
    assert not (tmp_path / "runner/_manifest.json").exists()
    assert assert_same_as_local(job, runner, tmp_path)["units"]["redone"]


def test_a_job_that_the_service_does_not_take_is_an_error_with_its_reason(tmp_path):
    class Full(LocalJobServicer):
        def Run(self, request, context):  # noqa: N802
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "no room for another job")

    service = Full()
    endpoint = f"--job_endpoint=localhost:{service.start_grpc_server()}"
    flags = ["--runner=PortableRunner", endpoint, "--environment_type=LOOPBACK"]
    failed = run("parse", *damaged_job(tmp_path), "--output", tmp_path / "out", *flags, expect=1)
    service.stop()
    assert "the runner did not take the job" in failed.stderr
    assert "no room for another job" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_the_public_transforms_give_the_rows_and_rejects_of_parse(runner, tmp_path):
    inputs, schema_file = damaged_input(tmp_path)
    strict_file = tmp_path / "strict.yaml"
    strict_file.write_text(schema_file.read_text().replace("int64", "int64, max: 15", 1))
    schema, strict = seqbeam.load_schema(schema_file), seqbeam.load_schema(strict_file)

    with beam.Pipeline(options=PipelineOptions(runner)) as pipeline:
        read = pipeline | seqbeam.ReadRecords(inputs)
        parsed = read.records | seqbeam.ParseRecords(schema, provenance=True)
        valid = parsed.batches | seqbeam.ValidateBatches(strict)
        valid.batches | seqbeam.WriteParquet(tmp_path / "rows", strict)
        rejected = (read.rejects, parsed.rejects, valid.rejects) | beam.Flatten()
        rejected | seqbeam.WriteRejects(tmp_path / "rejects")

    local = tmp_path / "local"
    flags = [f"--input={path}" for path in inputs]
    run("parse", *flags, "--schema", strict_file, "--output", local, "--provenance", *ANY_BUDGET)
    assert in_input_order(tmp_path / "rows", "_file", "_offset") == rows(local)
    found = in_input_order(tmp_path / "rejects", "file", "offset")
    assert list(map(comparable, found)) == list(map(comparable, rejects(local)))
    assert {reject["reason"] for reject in found} >= {"damaged", "corrupt", "malformed", "range"}


def in_input_order(folder, *place):
    return pq.read_table(folder).sort_by([(name, "ascending") for name in place]).to_pylist()


def comparable(reject):
    """ValidateBatches has only the row, so it keeps that in place of the record."""
    return reject | {"record": None, "length": None} if reject["reason"] == "range" else reject
