import json

import pytest

from tests.commands import manifest, run


def part(out):
    return out / manifest(out)["files"][0]["path"]


def flip_a_bit(out):
    data = bytearray(part(out).read_bytes())
    data[20] ^= 1
    part(out).write_bytes(data)


def miscount(section, key):
    def edit(out):
        fields = manifest(out)
        (fields[section][0] if isinstance(fields[section], list) else fields[section])[key] += 1
        (out / "_manifest.json").write_text(json.dumps(fields))

    return edit


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda out: part(out).unlink(), "parquet is missing"),
        (lambda out: part(out).write_bytes(b"cut"), "has 3 bytes, and the manifest says"),
        (flip_a_bit, "has the checksum"),
        (lambda out: (out / "data/x.parquet").touch(), "data/x.parquet is a stray"),
        (lambda out: (out / "_schema.yaml").unlink(), "_schema.yaml is missing"),
        (lambda out: (out / "_schema.yaml").write_text(""), "_schema.yaml has changed"),
        (lambda out: (out / "_manifest.json").unlink(), "no finished output"),
        (lambda out: (out / "_manifest.json").write_text("[]"), "is damaged"),
        (miscount("files", "rows"), "has 300 rows, and the manifest says 301"),
        (miscount("inputs", "accepted_bytes"), "the ledger of"),
        (miscount("records", "read"), "records.read is 301"),
    ],
)
def test_a_difference_is_named(parse, out, tamper, message):
    parse()
    assert "300 records, 1 part" in run("verify", "--output", out).stdout
    tamper(out)
    assert message in run("verify", "--output", out, expect=3).stderr


def test_the_ledger_of_encode_is_held_to_the_rows_of_its_input(parse, out, tmp_path):
    parse()
    run("encode", "--input", out, "--output", tmp_path / "encoded")
    assert manifest(tmp_path / "encoded")["inputs"][0]["rows"] == 300
    miscount("inputs", "rows")(tmp_path / "encoded")
    result = run("verify", "--output", tmp_path / "encoded", expect=3)
    assert "accounts for 300 of its 301 rows" in result.stderr


def test_a_folder_that_is_not_there_is_wrong_use(out):
    assert "no output in" in run("verify", "--output", out, expect=2).stderr


def test_a_newer_format_is_no_fault_of_the_data(out):
    out.mkdir()
    (out / "_manifest.json").write_text('{"format_version": 999}')
    assert "Upgrade seqbeam" in run("verify", "--output", out, expect=2).stderr
