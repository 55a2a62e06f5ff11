"""The installed project, away from its checkout. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.commands import EXAMPLE, PROJECT, manifest

pytestmark = pytest.mark.packaging


def path_without_rust(folder):
    """One folder of links, since cargo may lie beside programs that pip needs."""
    folder.mkdir()
    for program in (path for each in os.get_exec_path() for path in Path(each).glob("*")):
        link = folder / program.name
        if not program.name.startswith(("cargo", "rust")) and not link.is_symlink():
            link.symlink_to(program)
    return str(folder)


def built_wheel(folder):
    subprocess.run(["git", "clone", "--quiet", PROJECT, folder / "clone"], check=True)
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, folder / "clone"], check=True
    )
    shutil.rmtree(folder / "clone")
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    ("source", "decoder"),
    [
        pytest.param(
            built_wheel,
            "compiled",
            marks=pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo"),
        ),
        (lambda _: f"git+{PROJECT.as_uri()}", "tensorflow"),
    ],
    ids=["wheel with cargo", "git with no cargo"],
)
def test_the_main_job_runs_from_an_install(tmp_path, monkeypatch, source, decoder):
    if decoder == "tensorflow":
        monkeypatch.setenv("PATH", path_without_rust(tmp_path / "programs"))
    programs = tmp_path / "env/bin"
    venv.create(programs.parent, with_pip=True)
    subprocess.run([programs / "pip", "install", "--no-deps", source(tmp_path)], check=True)
    (site_packages,) = programs.parent.glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    clicks = shutil.copytree(EXAMPLE, tmp_path / "clicks")

    def output_of(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True, stderr=subprocess.STDOUT)

    where = output_of(programs / "python", "-c", "import pipelines.parse as it; print(it.__file__)")
    assert where.startswith(str(site_packages))
    flags = ["--input", clicks, "--schema", clicks / "schema.yaml", "--output=out", "--statistics"]
    said = output_of(programs / "seqbeam", "parse", *flags)
    assert "400 records" in said
    assert said.count("Install Rust") == (decoder == "tensorflow")
    assert manifest(tmp_path / "out")["decoder"] == decoder
    assert "_report.html" in manifest(tmp_path / "out")["other_files"]
