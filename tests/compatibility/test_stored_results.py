"""An output directory that the release wrote stays complete and usable."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from golden import (
    FIXTURE_DIRECTORY,
    SMALL_BACKBONE_PARAMS,
    load_expected,
    load_features_and_target,
    predict_values,
)
from pandas.testing import assert_frame_equal

from tango_nb import FTTransformerClassifier
from tango_nb.benchmark.backbone_cache import reuse_backbone_weights
from tango_nb.benchmark.backbone_migration import convert_pickled_backbone
from tango_nb.benchmark.jobs import Run
from tango_nb.benchmark.results import read_results

STORED_DIRECTORY = FIXTURE_DIRECTORY / "output_directory"
STORED_JOBS = [
    ("sklearn:breast_cancer", "xgboost"),
    ("sklearn:diabetes", "xgboost"),
    ("sklearn:wine", "ft_transformer"),
]
SCORE_COLUMNS = ["validation", "test", "validation_loss", "test_loss"]


@pytest.fixture
def output_directory(tmp_path):
    return shutil.copytree(STORED_DIRECTORY, tmp_path / "output")


def make_run(dataset, method, directory):
    return Run(dataset, method, budget="smoke", device="cpu", output_dir=directory)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and "lock" not in path.name)
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def compute_job_scores(dataset, method, directory):
    row = make_run(dataset, method, directory).frame().iloc[-1]
    assert (row["method"], row["status"]) == (method, "ok"), row["reason"]
    return [float(row[column]) for column in SCORE_COLUMNS]


@pytest.mark.parametrize("dataset, method", STORED_JOBS)
def test_stored_job_is_complete(dataset, method, output_directory):
    run = make_run(dataset, method, output_directory)
    assert list(run.frame()["status"]) == ["ok"]
    details = run.load_details(method)
    assert list(details["curve"]) == ["train", "validation"]
    assert list(details["history"])[:4] == ["score", "validation_loss", "seconds", "best"]
    assert read_files(output_directory) == read_files(STORED_DIRECTORY)


def test_results_file_is_rebuilt_from_job_directories(output_directory):
    (output_directory / "results.csv").unlink()
    for dataset, method in STORED_JOBS:
        make_run(dataset, method, output_directory).frame()
    actual, expected = read_files(output_directory), read_files(STORED_DIRECTORY)
    results_path = Path("results.csv")  # a new file also has the split column
    del actual[results_path], expected[results_path]
    assert actual == expected
    assert_frame_equal(
        read_results(output_directory / results_path),
        read_results(STORED_DIRECTORY / results_path),
        check_exact=True,
    )


@pytest.mark.parametrize("dataset", ["sklearn:breast_cancer", "sklearn:diabetes"])
def test_derived_job_reads_stored_predictions(dataset, output_directory):
    actual = compute_job_scores(dataset, "xgboost_threshold", output_directory)
    assert actual == pytest.approx(load_expected("job_scores")[dataset], rel=1e-9)
    files = read_files(output_directory)
    changed = [
        path.name for path, data in read_files(STORED_DIRECTORY).items() if files[path] != data
    ]
    assert changed == ["results.csv"]


def test_dependent_job_retrains_an_unreadable_backbone(output_directory):
    (job_directory,) = output_directory.glob("runs/*/*/ft_transformer-*")
    (job_directory / "model.pickle").write_bytes(b"not a pickle")
    with pytest.warns(UserWarning, match="model.pickle is damaged"):
        actual = compute_job_scores("sklearn:wine", "tango_sf", output_directory)
    assert actual == pytest.approx(load_expected("job_scores")["sklearn:wine"], abs=1e-3)


def test_pickled_backbone_gives_the_stored_predictions(tmp_path):
    path = tmp_path / "backbone.safetensors"
    convert_pickled_backbone(FIXTURE_DIRECTORY / "pickled_backbone" / "model.pickle", path)
    X, y = load_features_and_target("classification")
    options = {"pipeline": "paper", "device": "cpu", "random_state": 1}  # not the stored seed
    model = FTTransformerClassifier(params=SMALL_BACKBONE_PARAMS, max_epochs=1, **options)
    with reuse_backbone_weights(model, path):
        model.fit(X[:128], y[:128], X[128:], y[128:])
    np.testing.assert_allclose(predict_values(model, X[-8:]), load_expected("pickled_backbone"))


def test_new_job_has_the_stored_schema(tmp_path):
    make_run("sklearn:breast_cancer", "xgboost", tmp_path).frame()
    (actual,) = tmp_path.glob("runs/*/*/xgboost-*")
    expected = STORED_DIRECTORY / actual.relative_to(tmp_path)
    assert read_files(actual).keys() == read_files(expected).keys()
    for name in ("row.json", "details.json"):
        actual_keys, expected_keys = (
            json.loads((directory / name).read_text()).keys() for directory in (actual, expected)
        )
        assert actual_keys - {"split"} == expected_keys
    with np.load(actual / "predictions.npz") as arrays:
        assert list(arrays) == ["validation", "test", "y_validation", "y_test", "threshold"]
