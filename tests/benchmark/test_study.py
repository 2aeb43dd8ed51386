"""The study's methods run, and what they store outside the job directories matches their rows."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tango_nb.benchmark.jobs import Run
from tango_nb.benchmark.predictions import (
    get_predictions_path,
    read_test_predictions,
    save_test_predictions,
)
from tango_nb.benchmark.registry import METHODS, plan
from tango_nb.benchmark.results import Job
from tango_nb.benchmark.study import draw_random_datasets, list_study_batches
from tango_nb.benchmark.trial_scores import get_trial_scores_path, read_trial_scores
from tango_nb.data.datasets import load_dataset
from tango_nb.data.target_transforms import TargetTransform
from tango_nb.evaluation.evaluate import Predictions
from tango_nb.training.metrics import log_loss, macro_f1, rmse
from tango_nb.training.search import BUDGETS


@pytest.fixture(autouse=True)
def shorten_default_budget(monkeypatch):
    budget = replace(BUDGETS["smoke"], name="default", trials=1, max_epochs=1)
    monkeypatch.setitem(BUDGETS, "default", budget)


def make_run(dataset, methods, directory, split=0, budget="default"):
    "Return a run on the first two columns of `dataset`, which is faster."
    run = Run(dataset, methods, budget, device="cpu", output_dir=directory, split=split)
    run.data = replace(run.data, X=run.data.X.iloc[:, :2])
    return run


def run_methods(run):
    rows = {method: run.run_job(method) for method in run.methods}
    assert not [row["reason"] for row in rows.values() if row["status"] != "ok"]
    return rows


def read_job_predictions(run, method):
    path = get_predictions_path(run.store.root, run.get_job(method))
    return read_test_predictions(path)[run.get_fingerprint(method)]


def test_study_batches_name_registered_methods():
    methods = {method for batch in list_study_batches() for method in plan(batch.methods)}
    assert {"random_neighbors", "tango_sf_bagged"} <= methods <= METHODS.keys()


def test_draw_random_datasets_is_fixed():
    assert draw_random_datasets() == [
        "User Knowledge",
        "train_0226_analc",
        "train_0364_sleut",
        "train_0408_pharynx",
        "train_0541_plasma_re",
        "train_0211_analc",
    ]


@pytest.mark.parametrize(
    "dataset, methods",
    [
        ("sklearn:iris", "random_neighbors,ft_transformer_continued,tango_sf_full_batch"),
        ("sklearn:breast_cancer", "xgboost_threshold"),
    ],
)
def test_stored_predictions_reproduce_classification_scores(dataset, methods, tmp_path):
    run = make_run(dataset, methods, tmp_path)
    rows = run_methods(run)
    shutil.rmtree(tmp_path / "runs")
    for method, row in rows.items():
        stored = read_job_predictions(run, method)
        assert list(stored.row) == list(run.data.test)
        assert macro_f1(stored.target, stored.prediction) == row["test"]
        assert log_loss(stored.target, stored.probabilities) == pytest.approx(
            row["test_loss"], 1e-3
        )


def test_stored_predictions_are_in_original_units(tmp_path):
    run = make_run("sklearn:diabetes", "xgboost,tango_sf_bagged,tango_sf_raw_target", tmp_path)
    transform = TargetTransform("zscore").fit(run.data.y.iloc[run.data.train])
    run.data = replace(run.data, target_transform=transform)
    for method, row in run_methods(run).items():
        stored = read_job_predictions(run, method)
        assert list(stored.target) == list(run.data.y.iloc[run.data.test])
        actual = rmse(stored.target, stored.prediction)
        assert actual == pytest.approx(row["test"] * transform.scale_, 1e-5)


def test_save_test_predictions_numbers_classes_missing_from_training(tmp_path):
    data = load_dataset("sklearn:iris")
    data = replace(data, train=np.arange(50, 140), validation=np.arange(140, 150))
    data = replace(data, test=np.array([0, 60]))
    job = Job(data.name, "a", "default", 42, 0)
    predictions = Predictions(None, np.array([[0.2, 0.8], [0.9, 0.1]]), None, np.array([2, 0]))
    for fingerprint in ("old", "new", "new"):
        save_test_predictions(tmp_path, job, fingerprint, data, predictions)
    stored = read_test_predictions(get_predictions_path(tmp_path, job))
    assert list(stored) == ["old", "new"]
    assert list(stored["new"].target) == [0, 1] and list(stored["new"].prediction) == [2, 1]
    expected = [[0, 0.2, 0.8], [0, 0.9, 0.1]]
    np.testing.assert_allclose(stored["new"].probabilities, expected, atol=0.02)


def test_read_test_predictions_names_a_damaged_file(tmp_path):
    (path := tmp_path / "default-42-0.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match="default-42-0.parquet is not a valid predictions file"):
        read_test_predictions(path)


def test_trial_scores_do_not_affect_the_search(tmp_path):
    rows = []
    for name in ("original", "permuted"):
        run = make_run("sklearn:iris", "tango_sf", tmp_path / name, "paper", "smoke")
        if name == "permuted":
            run.data.y.iloc[run.data.test] = run.data.y.iloc[run.data.test[::-1]].to_numpy()
        rows.append(row := run_methods(run)["tango_sf"])
        path = get_trial_scores_path(run.store.root, run.get_job("tango_sf"), row["fingerprint"])
        trials = read_trial_scores(path).sort_values("validation_loss")
        assert len(trials) == 2 and trials.test[trials.validation.idxmax()] == row["test"]
    assert rows[0]["params"] == rows[1]["params"]
    assert rows[0]["validation_loss"] == rows[1]["validation_loss"]
    assert rows[0]["test_loss"] != rows[1]["test_loss"]
