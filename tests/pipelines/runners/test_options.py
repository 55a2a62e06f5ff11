import pytest

from seqbeam.pipelines.runners.options import read_options, runner_kind
from seqbeam.transforms.errors import UsageError


def read(line):
    return read_options(line.split(), ["--max_rejected", "--output"])


@pytest.mark.parametrize(
    ("line", "runner", "kind"),
    [
        ("", "DirectRunner", "local"),
        ("--runner dataflow", "DataflowRunner", "dataflow"),
        ("--runner=apache_beam.runners.DataflowRunner", "DataflowRunner", "dataflow"),
        ("--runner=flinkrunner", "FlinkRunner", "portable"),
    ],
)
def test_a_runner_may_be_spelt_as_beam_allows(line, runner, kind):
    options = read(line)
    assert (options.get_all_options()["runner"], runner_kind(options)) == (runner, kind)


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("--runner=DataflowRuner", "Did you mean .?DataflowRunner"),
        ("--max_rejectd=1", "Did you mean --max_rejected"),
        ("--runner=FlinkRunner --max-rejected=1", "Did you mean --max_rejected"),
        ("--runner=DataflowRunner --temp_locaton=gs://b/t", "Did you mean --temp_location"),
        ("--num_workers=many", "--num_workers: invalid int value"),
        ("stray", "unexpected argument 'stray'"),
    ],
)
def test_a_mistake_is_named(line, told):
    with pytest.raises(UsageError, match=told):
        read(line)


def test_a_flag_that_only_a_job_server_knows_passes_with_a_warning(caplog):
    options = read("--runner=FlinkRunner --object_reuse=true")
    assert options.get_all_options(retain_unknown_options=True)["object_reuse"] == "true"
    assert "--object_reuse" in caplog.text


@pytest.mark.parametrize(
    ("line", "is_dry"),
    [
        ("--dry_run", True),
        ("--dry_run --runner=dataflow", True),
        ("--dry_run True", True),
        ("--dry_run=false", False),
        ("--dry_run False", False),
    ],
)
def test_dry_run_is_a_switch_that_false_turns_off(line, is_dry):
    assert bool(read(line).get_all_options()["dry_run"]) is is_dry
