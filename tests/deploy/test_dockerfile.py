"""The image, as far as it can be checked with no Docker engine."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.commands import EXAMPLE, PROJECT, manifest
from tests.object_stores import tool

DOCKERFILE = (PROJECT / "Dockerfile").read_text()
PINS = dict(re.findall(r"^(\S+)==(\S+)", (PROJECT / "constraints.txt").read_text(), re.MULTILINE))
METADATA = tomllib.loads((PROJECT / "pyproject.toml").read_text())


def instructions(target):
    """Pairs such as ("RUN", "pip check"), from the target's FROM to the next."""
    stages = re.split(r"^(?=FROM )", DOCKERFILE.replace("\\\n", ""), flags=re.MULTILINE)
    (stage,) = [stage for stage in stages if re.match(rf"FROM \S+ AS {target}\n", stage)]
    return re.findall(r"^([A-Z]+) (.*)", stage, re.MULTILINE)


def copied_sources(target):
    copies = [text for name, text in instructions(target) if name == "COPY"]
    return {source for text in copies if "--from" not in text for source in text.split()[:-1]}


def test_beams_image_has_the_pinned_beam_and_the_same_python_as_the_others():
    assert f"apache-beam[gcp]=={PINS['apache-beam']}" in METADATA["project"]["dependencies"]
    (python,) = set(re.findall(r"^FROM python:([\d.]+)-", DOCKERFILE, re.MULTILINE))
    assert f"FROM apache/beam_python{python}_sdk:{PINS['apache-beam']} " in DOCKERFILE
    assert f"/python{python.replace('.', '')}-template-launcher-base:" in DOCKERFILE


def test_the_launcher_is_the_worker_with_nothing_more_installed():
    assert instructions("launcher")[0] == ("FROM", "worker AS launcher")
    assert "RUN" not in dict(instructions("launcher"))


def test_the_build_context_is_what_is_copied_and_holds_every_package():
    allowed = set(re.findall(r"^!(.*)", (PROJECT / ".dockerignore").read_text(), re.MULTILINE))
    assert allowed == set().union(*map(copied_sources, ["wheel", "worker", "launcher"]))
    assert all((PROJECT / path).exists() for path in allowed)
    packages = METADATA["tool"]["setuptools"]["packages"]["find"]["include"]
    assert {package.rstrip("*") for package in packages} <= copied_sources("wheel")


@pytest.mark.dataflow
def test_the_linter_finds_nothing_but_does_find_a_typo(tmp_path):
    def lint(text):
        (tmp_path / "Dockerfile").write_text(text)
        linter = tool("dockerfile-lint/node_modules/.bin/dockerfile-utils")
        done = subprocess.run([linter, "lint", tmp_path / "Dockerfile"], capture_output=True)
        return done.returncode, done.stdout.decode().strip()

    assert lint(DOCKERFILE) == (0, "")
    assert "COPPY" in lint(DOCKERFILE.replace("COPY", "COPPY"))[1]


@pytest.mark.image
def test_the_install_steps_give_a_working_seqbeam_with_only_pinned_versions(tmp_path):
    python, build, output = tmp_path / "python", tmp_path / "build", tmp_path / "out"
    subprocess.run([sys.executable, "-m", "venv", python], check=True)
    build.mkdir()
    built = shutil.ignore_patterns("*.so", "target")
    cargo = os.path.dirname(shutil.which("cargo"))
    environment = os.environ | {"PATH": f"{python}/bin:{cargo}:{os.defpath}"}

    def shell(command, folder):
        return subprocess.check_output(command, shell=True, cwd=folder, env=environment, text=True)

    for name, text in instructions("wheel") + instructions("worker"):
        if name == "COPY" and "--from" not in text:
            *sources, target = text.split()
            for source in sources:
                if (PROJECT / source).is_dir():
                    shutil.copytree(PROJECT / source, build / target, True, built)
                else:
                    shutil.copy(PROJECT / source, build / target)
        elif name == "RUN":
            shell(text, build)
    shutil.rmtree(build)

    installed = set(shell("pip freeze --exclude seqbeam", tmp_path).split())
    assert installed <= {f"{name}=={version}" for name, version in PINS.items()}
    assert f"boto3=={PINS['boto3']}" in installed

    shutil.copytree(EXAMPLE, tmp_path / "in")
    shutil.copy(PROJECT / "deploy/dataflow/launcher.py", tmp_path)
    job = "--input=in --schema=in/schema.yaml --output=out --statistics=true"
    shell(f"python launcher.py {job} && seqbeam verify --output=out", tmp_path)
    assert manifest(output)["records"]["written"] > 0
    assert manifest(output)["decoder"] == "compiled"
    assert (output / "_report.html").exists()
    shutil.rmtree(python)  # Gigabytes, which pytest would keep.
