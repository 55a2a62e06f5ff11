"""seqbeam in other people's projects: beside their modules, and under their type checker."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.commands import EXAMPLE, PROJECT, manifest

pytestmark = pytest.mark.packaging

PROJECTS = {
    "modules": ["transforms.py", "schemas.py", "pipelines/__init__.py"],
    "folders": ["transforms/mine.py", "pipelines/train.py"],
}
USE = """
import importlib, sys
import seqbeam

assert all(importlib.import_module(name).OWNER == "user" for name in sys.argv[2:])
assert seqbeam.read_table(sys.argv[1], sys.argv[1] + "/schema.yaml", limit=0).num_columns
"""


@pytest.fixture(scope="module", params=["wheel", "git", "editable"])
def programs(request, tmp_path_factory):
    """Of a new environment, whose dependencies come from this one. Cargo is kept out of sight."""
    folder = tmp_path_factory.mktemp(request.param)
    clone, programs = folder / "clone", folder / "env/bin"
    bare = os.environ | {"PATH": os.defpath}
    subprocess.run(["git", "clone", "--quiet", PROJECT, clone], check=True)
    venv.create(programs.parent, with_pip=True)
    source = {"git": [f"git+{clone.as_uri()}"], "editable": ["-e", clone]}.get(request.param)
    if source is None:
        build = [sys.executable, "-m", "build", "--outdir", folder, clone]
        subprocess.run(build, check=True, env=bare)
        source = list(folder.glob("*.whl"))
    subprocess.run([programs / "pip", "install", "--no-deps", *source], check=True, env=bare)
    if request.param != "editable":
        shutil.rmtree(clone)
    (site_packages,) = programs.parent.glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return programs


@pytest.mark.parametrize("project", PROJECTS)
def test_seqbeam_and_the_users_own_modules_both_work(programs, project, tmp_path):
    for name in PROJECTS[project]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("OWNER = 'user'")
    modules = [n.removesuffix(".py").removesuffix("/__init__") for n in PROJECTS[project]]
    use = [programs / "python", "-c", USE, EXAMPLE, *(name.replace("/", ".") for name in modules)]
    subprocess.run(use, cwd=tmp_path, check=True)
    command = [programs / "seqbeam", "parse"]
    if project == "folders":  # The user's `pipelines` and ours make one namespace.
        command = [programs / "python", "-m", "pipelines.parse"]
    flags = ["--input", EXAMPLE, "--schema", EXAMPLE / "schema.yaml", "--output=out"]
    workers = ["--direct_running_mode=multi_processing", "--direct_num_workers=1"]
    subprocess.run([*command, *flags, *workers], cwd=tmp_path, check=True)
    assert manifest(tmp_path / "out")["records"]["written"] == 400


SCRIPT = """
import seqbeam

written: int | None = seqbeam.parse("in", "out", max_rejected="1%", statistics=True).parts
seqbeam.Loadr("out", 8)
seqbeam.parse("in", "out", max_rejectd=1)
seqbeam.parse("in", "out", format="csv")
seqbeam.read_table("in", limit="ten")
seqbeam.infer_schema("in").contxt
"""


def test_mypy_refuses_a_misspelt_name_and_a_wrong_argument(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "seqbeam").symlink_to(PROJECT / "seqbeam")
    options = ["--config-file", PROJECT / "pyproject.toml", "--follow-imports=silent"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "script.py"], cwd=tmp_path, capture_output=True
    )
    errors = [line.split(b":")[1] for line in checked.stdout.splitlines() if b": error:" in line]
    assert list(map(int, errors)) == [5, 6, 7, 8, 9], checked.stdout.decode()
