"""The package works outside its checkout, as it must in Colab."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]


def run_offline(*command, cwd, **env):
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PYTHONPATH": ""}
    env = os.environ | offline | env
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)


@pytest.fixture
def repository(tmp_path):
    "A git repository with the package's source as it is now."
    copy = tmp_path / "repository"
    generated = ["local", "runs", "build", "*.egg-info", "__pycache__", "_proc", "_docs"]
    ignored = shutil.ignore_patterns(".*", "tests", *generated)
    shutil.copytree(ROOT, copy, ignore=ignored)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], [*author, "commit", "-m", "Source"]:
        run_offline("git", *arguments, cwd=copy).check_returncode()
    return copy


@pytest.fixture
def run_in_clean_env(tmp_path):
    "Run commands in an empty directory, in a new environment with all but this package."
    environment, directory = tmp_path / "environment", tmp_path / "empty"
    venv.create(environment, symlinks=True)
    packages = next(environment.glob("lib/*/site-packages"))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "tango_nb" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    directory.mkdir()
    path = f"{environment / 'bin'}{os.pathsep}{os.defpath}"
    return lambda *command: run_offline(*command, cwd=directory, PATH=path)


def run_papermill(run_in_clean_env, notebook, **parameters):
    options = [
        argument for name, value in parameters.items() for argument in ("-p", name, str(value))
    ]
    return run_in_clean_env("python", "-m", "papermill", notebook, "out.ipynb", *options)


def test_run_dataset_installs_from_a_git_url(repository, run_in_clean_env, tmp_path):
    notebook = shutil.copy(ROOT / "nbs/experiments/run_dataset.ipynb", tmp_path / "empty")
    assert "Set `source`" in run_papermill(run_in_clean_env, notebook).stderr
    source = f"git+{repository.as_uri()}"
    result = run_papermill(
        run_in_clean_env, notebook, source=source, methods="xgboost", budget="smoke"
    )
    assert result.returncode == 0, result.stderr
    check_tango_run(run_in_clean_env, tmp_path, job_count=2)


def test_my_table_installs_from_a_wheel(repository, run_in_clean_env, tmp_path):
    (repository / "outputs/local").mkdir()
    (repository / "outputs/local/results.csv").touch()
    run_offline(
        sys.executable, "-m", "pip", "wheel", "--no-deps", ".", cwd=repository
    ).check_returncode()
    notebook = shutil.copy(ROOT / "nbs/experiments/my_table.ipynb", tmp_path / "empty")
    wheel = next(repository.glob("*.whl"))
    with ZipFile(wheel) as archive:
        results_files = [name for name in archive.namelist() if name.endswith("/results.csv")]
    assert results_files == ["tango_nb/published/results.csv"]  # and none of the user's own
    result = run_papermill(
        run_in_clean_env, notebook, source=wheel, methods="xgboost,tango_sf", max_epochs=1, folds=2
    )
    assert result.returncode == 0, result.stderr
    check_tango_run(run_in_clean_env, tmp_path, job_count=1)


def check_tango_run(run_in_clean_env, tmp_path, job_count):
    shutil.rmtree(tmp_path / "repository")
    result = run_in_clean_env(
        "tango", "run", "sklearn:iris", "--methods", "xgboost", "--budget", "smoke"
    )
    assert result.returncode == 0, result.stdout + result.stderr
    results = pd.read_csv(tmp_path / "empty/outputs/local/results.csv")
    assert results["status"].tolist() == ["ok"] * job_count
