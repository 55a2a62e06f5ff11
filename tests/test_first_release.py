"""What was written with the first release, and against it, still works. It needs git's history."""

import os
import re
import subprocess
import sys

import pytest

from tests.commands import EXAMPLE, PROJECT, rows, run

RELEASE = "89bfd6b"

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no history")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def parse_with(release, *flags):
    command = [sys.executable, "-m", "pipelines.parse", *map(str, flags)]
    return subprocess.run(command, cwd=release, env=os.environ | {"PYTHONPATH": str(release)})


@pytest.mark.parametrize(
    "flags", [["--schema", EXAMPLE / "schema.yaml", "--statistics"], ["--layout=steps"]]
)
def test_its_output_reruns_as_unchanged(release, tmp_path, flags):
    flags = ["--input", EXAMPLE, "--output", tmp_path, *flags]
    assert parse_with(release, *flags).returncode == 0
    assert '"decoder"' not in (tmp_path / "_manifest.json").read_text()
    assert "unchanged" in run("parse", *flags, "--overwrite").stdout
    run("verify", "--output", tmp_path)


def test_its_unfinished_work_is_done_again(release, tmp_path):
    flags = ["--input", EXAMPLE, "--schema", EXAMPLE / "schema.yaml", "--output", tmp_path]
    assert parse_with(release, *flags, "--min_records=401").returncode == 3
    assert "--provenance False" in run("parse", *flags, "--provenance", expect=2).stderr
    run("parse", *flags)
    assert len(rows(tmp_path)) == 400
    assert not (tmp_path / "_work").exists()


def test_the_programs_in_its_manual_run(release, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(release / "examples")
    monkeypatch.chdir(tmp_path)
    run("parse", "--input", "examples/clicks", "--output", "clicks")
    for page in ("README.md", "docs/python.md"):
        for program in re.findall(r"```python\n(.*?)```", (release / page).read_text(), re.DOTALL):
            exec(program, {"__name__": __name__})
    assert capsys.readouterr().out == "(256,)\n(144,)\n100 100 malformed\n"
