"""`parse` into a folder that already holds something."""

import json
import os

import pytest

import seqbeam
from tests.commands import manifest, rows, run
from tests.numbered_shards import SCHEMA, expected_rows, shard


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def test_the_same_run_changes_nothing_but_judges_its_budgets_again(parse, out, tmp_path):
    (tmp_path / "in/c").write_bytes(b"junk")
    parse("--max_damaged_bytes=4")
    before = snapshot(out)
    (tmp_path / "schema.yaml").write_bytes(b"# Only a comment is new.\n" + SCHEMA)
    assert "unchanged" in parse("--max_damaged_bytes=9", "--unit_bytes=99", "--overwrite").stdout
    assert "--max_damaged_bytes 4" in parse(expect=3).stderr
    assert snapshot(out) == before


CHANGES = {
    "other inputs": lambda folder: os.utime(folder / "in/a.tfrecord", (1, 1)),
    "a file was added": lambda folder: (folder / "in/c").touch(),
    "another schema": lambda folder: (folder / "schema.yaml").write_bytes(
        SCHEMA.replace(b"0", b"-1")
    ),
    "--provenance False (now True)": lambda _: ["--provenance"],
}


@pytest.mark.parametrize("is_finished", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_named_and_needs_overwrite(parse, out, tmp_path, change, is_finished):
    parse() if is_finished else parse("--min_records=999", expect=3)
    before, changed = snapshot(out), CHANGES[change](tmp_path)
    flags = changed if isinstance(changed, list) else []
    assert change in parse(*flags, expect=2).stderr
    assert snapshot(out) == before
    parse(*flags, "--overwrite")
    run("verify", "--output", out)
    assert (len(rows(out)), manifest(out)["units"]["reused"]) == (300, 0)
    assert not (out / "_work").exists()


def test_a_resumed_run_keeps_its_plan_whatever_the_unit_size(parse, out):
    parse("--unit_bytes=2000", "--min_records=999", expect=3)
    parse("--unit_bytes=1GiB")
    assert manifest(out)["units"]["reused"] == manifest(out)["units"]["total"] > 3


def test_overwrite_leaves_what_seqbeam_did_not_write(parse, out):
    parse("--statistics")
    foreign = [out / name for name in ("notes", "data/part-00000.parquet", "_work/mine")]
    for path in foreign:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert "part-00000.parquet is not seqbeam's" in parse("--overwrite").stderr
    assert [path.read_text() for path in foreign] == ["mine"] * 3
    assert not (out / "_report.html").exists()


@pytest.mark.parametrize("name", ["_schema.yaml", "_manifest.json"])
def test_a_foreign_file_with_one_of_our_names_is_never_replaced(parse, out, name):
    out.mkdir()
    (out / name).write_text("{}")
    assert "not written by seqbeam" in parse("--overwrite", expect=2).stderr
    assert (out / name).read_text() == "{}"


def test_an_overwrite_over_budget_leaves_the_old_output_whole(parse, out, tmp_path):
    parse()
    (tmp_path / "in/c").write_bytes(shard([{"id": -1, "clicks": [1]}]))
    assert f"{out}/_work/" in parse("--overwrite", expect=3).stderr
    run("verify", "--output", out)
    assert rows(out) == expected_rows(300)
    assert not (out / "_rejected").exists()


def test_a_finished_output_that_lost_a_part_is_written_again_on_request(parse, out):
    parse()
    next((out / "data").iterdir()).unlink()
    assert "is missing or has changed" in parse(expect=2).stderr
    parse("--overwrite")
    assert rows(out) == expected_rows(300)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[20] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [flip_a_bit, os.remove])
@pytest.mark.parametrize("pattern", ["_schema.yaml", "data/*"])
def test_overwrite_repairs_what_verify_finds(parse, out, pattern, harm):
    parse()
    harm(next(out.glob(pattern)))
    assert "--overwrite" in run("verify", "--output", out, expect=3).stderr
    assert "Published" in parse("--overwrite").stdout
    run("verify", "--output", out)


def test_a_finished_output_over_a_new_budget_still_prints_its_json(parse):
    parse()
    summary = json.loads(parse("--json", "--min_records=999", expect=3).stdout)
    assert (summary["status"], len(summary["refusals"])) == ("unchanged", 1)


def drop_a_part_from_the_manifest(out):
    fields = manifest(out)
    del fields["files"][-1]
    (out / "_manifest.json").write_text(json.dumps(fields))


def add_a_stray_part(out):
    part = next((out / "data").iterdir())
    part.with_name("part-0123abcd-0000000-00000.parquet").write_bytes(part.read_bytes())


@pytest.mark.parametrize(
    "harm",
    [
        drop_a_part_from_the_manifest,
        add_a_stray_part,
        lambda out: (out / "_statistics.json").write_text(""),
        lambda out: flip_a_bit(out / "_report.html"),
    ],
)
def test_overwrite_mends_an_output_whose_parts_are_all_sound(parse, out, harm):
    flags = ("--statistics", "--unit_bytes=4000")
    parse(*flags)
    harm(out)
    run("verify", "--output", out, expect=3)
    assert "Pass --overwrite" in parse(*flags, expect=2).stderr
    assert "Published" in parse(*flags, "--overwrite").stdout
    run("verify", "--output", out)
    assert rows(out) == expected_rows(300)


def test_a_loader_refuses_a_manifest_that_lost_an_entry(parse, out):
    parse("--unit_bytes=4000")
    drop_a_part_from_the_manifest(out)
    with pytest.raises(seqbeam.DataError, match=r"records\.written is 300"):
        seqbeam.Loader(out, 10)


@pytest.mark.parametrize("name", ["data", "_rejected", "_work"])
def test_a_file_in_the_place_of_a_folder_is_named(parse, out, name):
    out.mkdir()
    (out / name).touch()
    assert f"{out / name} is a file" in parse(expect=2).stderr


def test_a_folder_in_the_place_of_a_part_is_named_with_no_traceback(parse, out):
    parse()
    part = min((out / "data").iterdir())
    part.unlink()
    part.mkdir()
    told = parse("--overwrite", expect=1).stderr
    assert "Is a directory" in told and str(part) in told and "Traceback" not in told
