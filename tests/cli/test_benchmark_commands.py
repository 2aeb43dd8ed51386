"""`tango run` and `tango datasets`, as far as they start no kernel."""

from pathlib import Path
from warnings import warn

import pytest
from click.testing import CliRunner

from tango_nb.benchmark.jobs import Run
from tango_nb.benchmark.registry import plan
from tango_nb.cli import main
from tango_nb.data import datasets, download
from tango_nb.utils.errors import UnavailableError


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke_cli(command):
    return CliRunner().invoke(main, command.split())


def test_run_preserves_an_unrelated_results_file():
    Path("results.csv").write_text("a,b\n1,2\n")
    result = invoke_cli("run sklearn:wine --output-dir .")
    assert result.exit_code == 1 and "another output directory" in result.output
    assert Path("results.csv").read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize(
    "arguments, expected_hint",
    [
        ("sklearn:wine credit-h", "'credit-g'"),
        ("../credit-g'", "Unknown dataset"),
        ("sklearn:wine --methods xgboost,catbost", "'catboost'"),
        ("sklearn:wine --methods sklearn.tree:DecisonTreeRegressor", "'DecisionTreeRegressor'"),
        ("sklearn:wine --methods missing_module:Forest", "PYTHONPATH"),
        ("sklearn:wine --methods my_models.py:", "module:Class"),
        ("sklearn:wine --methods ,", "at least one method"),
        ("sklearn:wine --budget fats", "'fast'"),
        ("sklearn:wine --seed -1", "seed must"),
        ("sklearn:wine --device gpu", "cuda"),
        ("sklearn:wine --splits 8-0", "splits must"),
    ],
)
def test_run_rejects_invalid_arguments_before_writing(arguments, expected_hint):
    result = invoke_cli(f"run {arguments}")
    assert result.exit_code == 1
    assert result.output.startswith("Error: ") and expected_hint in result.output
    assert not list(Path().iterdir())


@pytest.mark.parametrize("splits, split_count", [("paper", 1), ("paper,0-1", 3)])
def test_dry_run_of_a_new_batch_loads_no_dataset(splits, split_count, monkeypatch):
    monkeypatch.setattr("tango_nb.benchmark.jobs.load_dataset", None)
    result = invoke_cli(f"run all core --budget paper --splits {splits} --dry-run")
    job_count = 192 * len(plan("all")) * split_count
    assert result.output.endswith(f"Jobs left: {job_count} of {job_count}\n")
    assert not list(Path().iterdir())


def test_run_prints_the_reported_scores_only_for_the_paper_split(mirror):
    for split in ("paper", 0, 1):
        Run("credit-g", "xgboost", "smoke", split=split).frame()
    command = "run credit-g --methods xgboost --budget smoke --splits"
    assert invoke_cli(f"{command} 1-2 --dry-run").output == (
        "credit-g, split 2: xgboost\nJobs left: 1 of 2\n"
    )
    for splits, paper_count, summary_count in [("paper,0-1", 1, 1), ("0-1", 0, 1), ("1", 0, 0)]:
        output = invoke_cli(f"{command} {splits}").output
        assert "Jobs left: 0 of" in output
        assert output.count("paper's test") == output.count("0.675") == paper_count
        assert output.count("test std") == summary_count


def test_datasets_downloads_missing_datasets_and_reports_failures(monkeypatch):
    paths = {"churn": Path("churn.parquet")}
    requested = []

    def download_dataset(name, archive):
        requested.append(name)
        if name == "anneal":
            raise UnavailableError("anneal could not be downloaded.")
        paths[name] = Path(name)

    def warn_twice(name):
        warn(f"{name} differs.", None, 1)
        warn(f"{name} differs.", None, 1)

    monkeypatch.setattr(download, "find_dataset_path", paths.get)
    monkeypatch.setattr(download, "download_dataset", download_dataset)
    monkeypatch.setattr(datasets, "load_dataset", warn_twice)
    assert "1 of 192 datasets are on disk" in invoke_cli("datasets").output
    result = invoke_cli("datasets anneal churn credit-g --download")
    assert requested == ["anneal", "credit-g"] and result.exit_code == 1
    assert "2 of 3 datasets are on disk" in result.output
    assert "could not be downloaded" in result.output
    assert result.output.count("Note: credit-g differs.") == 1


def test_datasets_skips_a_source_after_three_failures(monkeypatch):
    requested = []

    def download_dataset(name, archive):
        requested.append(name)
        raise UnavailableError("No network.")

    monkeypatch.setattr(download, "find_dataset_path", lambda name: None)
    monkeypatch.setattr(download, "download_dataset", download_dataset)
    result = invoke_cli("datasets --download")
    assert len(requested) == 2 * 3
    assert result.exit_code == 1 and result.output.count("No network") == 1


def test_run_study_plans_the_batches_of_a_step():
    output = invoke_cli("run anneal --study 1 --dry-run").output
    method_count = len(plan("study"))
    expected = [3 * method_count, 6 * method_count, 4 * len(plan("tango"))]
    assert [line for line in output.splitlines() if line.startswith("Jobs left")] == [
        f"Jobs left: {count} of {count}" for count in expected
    ]


@pytest.mark.parametrize(
    "arguments, expected",
    [("", "DATASET"), ("--study 7", "from 1 to 6"), ("--study 1 --budget fast", "sets --budget")],
)
def test_run_study_rejects_invalid_arguments(arguments, expected):
    result = invoke_cli(f"run {arguments}")
    assert result.exit_code and expected in result.output
    assert not list(Path().iterdir())
