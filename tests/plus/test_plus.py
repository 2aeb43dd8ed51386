"""TANGO+ and the bagged tree estimators: accuracy, label leakage and the estimator contract."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from factories import make_dataset, make_estimator, run_estimator_checks
from safetensors.torch import load_file
from scipy.stats import norm
from sklearn.datasets import load_diabetes, load_wine
from sklearn.metrics import roc_auc_score

from tango_nb import FTTransformerClassifier, TangoClassifier, TangoRegressor, load_model
from tango_nb.benchmark.jobs import Run
from tango_nb.methods.bagging import BaggedCatBoostClassifier, BaggedXGBoostClassifier
from tango_nb.plus import gaussian_process
from tango_nb.plus.training import LEARNER_SWITCHES
from tango_nb.training import loop
from tango_nb.training.metrics import find_best_threshold, log_loss

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "compatibility"
BAGGED_TREE_CLASSIFIERS = [BaggedXGBoostClassifier, BaggedCatBoostClassifier]
CROSS_FITTED_CLASSIFIERS = [TangoClassifier, *BAGGED_TREE_CLASSIFIERS]


def make_plus_estimator(estimator_class=TangoClassifier, max_epochs=3, params=(), **arguments):
    return make_estimator("plus", estimator_class, max_epochs, params, **arguments)


@pytest.fixture
def few_kernel_steps(monkeypatch):
    monkeypatch.setattr(gaussian_process, "KERNEL_STEP_COUNT", 2)


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr(gaussian_process, "MAX_PARTITION_SIZE", 40)


def test_default_estimator_learns_each_task():
    X, y = make_dataset(400)
    model = TangoClassifier().fit(X[::2], y[::2])
    assert model.variant == "plus" and model.score(X[1::2], y[1::2]) > 0.95
    X, y = load_wine(return_X_y=True)
    assert TangoClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    X, y = load_diabetes(return_X_y=True)
    assert TangoRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.4


@pytest.mark.parametrize("switch", LEARNER_SWITCHES)
def test_each_component_learns_alone_and_round_trips(switch, small_partitions, tmp_path):
    X_test, y_test = make_dataset(seed=1)
    params = {name: name == switch for name in LEARNER_SWITCHES} | {"lr": 0.01}
    model = make_plus_estimator(max_epochs=20, params=params).fit(*make_dataset())
    assert len(model.model_.learners) == 1 and model.score(X_test, y_test) > 0.85
    model.save(tmp_path / "model.tango")
    loaded = load_model(tmp_path / "model.tango")
    assert np.array_equal(loaded.predict_proba(X_test), model.predict_proba(X_test))


def test_predict_is_batch_independent(small_partitions):
    X, y = make_dataset()
    model = make_plus_estimator().fit(X, y)
    assert len(model.model_.learners[1].process.hyperplanes) == 7  # eight partitions
    queries = pd.concat([make_dataset(50, seed=1)[0], X])
    expected = model.predict_proba(queries)
    row_by_row = np.concatenate([model.predict_proba(queries[i : i + 1]) for i in range(45, 55)])
    np.testing.assert_allclose(row_by_row, expected[45:55], atol=1e-10, rtol=0)
    reversed_order = model.predict_proba(queries[::-1])[::-1]
    np.testing.assert_allclose(reversed_order, expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("step", [1, -1])
def test_partitions_sample_label_sorted_duplicates_without_bias(step, monkeypatch):
    monkeypatch.setattr(gaussian_process, "MAX_PARTITION_SIZE", 300)
    X = pd.DataFrame({"category": list("aaaab") * 200})
    y = np.arange(1000) < 300
    model = make_plus_estimator(params={"encoder": False, "leaves": False})
    model.fit(X[::step], y[::step])
    np.testing.assert_allclose(model.predict_proba(X[3:5])[:, 1], 0.3, atol=0.08)


def test_fit_supports_deterministic_algorithms(few_kernel_steps, request):
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(True)
    model = make_plus_estimator(device="cpu").fit(*make_dataset())
    assert model.score(*make_dataset(seed=1)) > 0.8


@pytest.mark.parametrize("estimator_class", BAGGED_TREE_CLASSIFIERS)
def test_bagged_trees_accept_a_single_row_class(estimator_class):
    X, y = make_dataset(60)
    model = estimator_class(max_epochs=5).fit(X, np.where(X.index == 7, "rare", y))
    assert model.predict_proba(X).shape == model.out_of_fold_.shape == (60, 3)


def test_explicit_validation_rows_only_score_the_trial(few_kernel_steps):
    X, y = make_dataset()
    first, second = (make_plus_estimator().fit(X, y, *make_dataset(30, seed)) for seed in (1, 2))
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))
    X_val, y_val = make_dataset(30, 1)
    expected = log_loss(y_val == "yes", first.predict_proba(X_val))
    assert first.history_.score[0] == pytest.approx(expected)


def test_out_of_fold_predictions_exclude_own_label(few_kernel_steps, monkeypatch):
    "With one epoch, the held-out labels cannot select a stopping epoch either."
    X, _ = make_dataset()
    model = make_plus_estimator(TangoRegressor, max_epochs=1)
    fit_data = model._make_fit_data(X, X["a"])
    is_changed = fit_data.folds == 2
    changed_data = replace(fit_data, y_train=np.where(is_changed, 5.0, fit_data.y_train))
    monkeypatch.setattr(loop, "MAX_GRADIENT_NORM", 1e9)  # clipping uses the norm of all members
    before, after = (
        model._run_search(data).model_.stacking_data.logits for data in (fit_data, changed_data)
    )
    assert np.array_equal(before[is_changed], after[is_changed])
    assert (abs(before - after)[~is_changed].mean((0, 1)) > 1e-4).all()


def test_random_labels_are_unpredictable_out_of_fold():
    "An identifier-like column and duplicate rows make any leakage most visible."
    X, _ = make_dataset(300)
    X = pd.concat([X.assign(code=pd.Categorical(np.arange(300) // 2))] * 2, ignore_index=True)
    y = np.random.default_rng(0).random(600) < 0.5
    model = make_plus_estimator(max_epochs=10, pipeline="paper").fit(X, y)
    logits = model.model_.stacking_data.logits
    for log_odds in (logits[:, 1] - logits[:, 0]).T:
        assert abs(roc_auc_score(y, log_odds) - 0.5) < 0.07
    assert log_loss(y, model.out_of_fold_) > 0.68
    in_sample = model.model_.predict_base_learners(model.preprocessor_.transform(X))
    assert roc_auc_score(y, in_sample[0, :, 1, 2]) > 0.8  # the forest memorizes its training rows


@pytest.mark.parametrize("estimator_class", CROSS_FITTED_CLASSIFIERS)
def test_out_of_fold_predictions_exclude_own_group(estimator_class, few_kernel_steps):
    X = pd.concat([make_dataset(100)[0]] * 4, ignore_index=True)
    y = np.tile(np.random.default_rng(0).random(100) < 0.5, 4)

    def compute_auc(pipeline, groups=None):
        model = estimator_class(max_epochs=20, pipeline=pipeline).fit(X, y, groups=groups)
        return roc_auc_score(y, model.out_of_fold_[:, 1])

    assert compute_auc("paper") > 0.75
    assert compute_auc("paper", groups=np.tile(np.arange(100), 4)) < 0.62
    assert compute_auc("default") < 0.62


def test_cross_fitted_estimators_share_folds_and_threshold_rule(few_kernel_steps):
    X, y = make_dataset()
    models = [
        estimator_class(max_epochs=5, metric="macro_f1", random_state=3)
        for estimator_class in CROSS_FITTED_CLASSIFIERS
    ]
    all_fit_data = [model._make_fit_data(X, y) for model in models]
    assert len({fit_data.folds.tobytes() for fit_data in all_fit_data}) == 1
    assert np.bincount(all_fit_data[0].folds).tolist() == [40] * 5
    for model in models:
        model.fit(X, y)
        assert model.threshold_ == find_best_threshold(y == "yes", model.out_of_fold_[:, 1])


@pytest.mark.parametrize("dataset", ["sklearn:iris", "sklearn:diabetes"])
def test_benchmark_job_pools_rows_and_validates_out_of_fold(dataset, tmp_path, few_kernel_steps):
    run = Run(dataset, "tango_plus,xgboost_bagged,catboost_bagged", "smoke", output_dir=tmp_path)
    assert run.frame().status.tolist() == ["ok"] * 3
    data = run.data
    index = np.concatenate([data.train, data.validation])
    y = data.target_transform.transform(data.y)
    estimator_class = TangoClassifier if data.task == "classification" else TangoRegressor
    model = estimator_class(
        budget="smoke", metric=run.rows["tango_plus"]["metric"], random_state=42, pipeline="paper"
    )
    model.fit(data.X.iloc[index], y[index])
    stored = run.get_job_directory("tango_plus").load_predictions()
    assert np.array_equal(stored.validation, model.out_of_fold_[len(data.train) :])


def test_seeded_fit_is_reproducible_and_preserves_global_rng(few_kernel_steps):
    X, y = make_dataset()
    torch_state = torch.get_rng_state()
    numpy_state = np.random.get_state()[1].copy()
    first, repeat, other = (
        make_plus_estimator(random_state=seed).fit(X, y) for seed in (1, 1, 2**32 - 1)
    )
    expected = first.predict_proba(X)
    assert np.array_equal(pickle.loads(pickle.dumps(repeat)).predict_proba(X), expected)
    assert not np.array_equal(other.predict_proba(X), expected)
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert np.array_equal(np.random.get_state()[1], numpy_state)
    assert len(first.model_.curve["validation"]) == 3  # max_epochs


@pytest.mark.parametrize(
    "transform",
    [
        lambda X: X[["a"]],
        lambda X: X[["color"]],
        lambda X: X[:2],
        lambda X: X[:7],
        lambda X: X.iloc[[0, 1] * 100],
        lambda X: X[["a"]] * 0,
        lambda X: X.assign(empty=np.nan, same=1.0, word="w", huge=X["b"].mask(X.index == 3, 1e30)),
    ],
)
@pytest.mark.frames
def test_fit_smoke_on_degenerate_datasets(transform, small_partitions, few_kernel_steps):
    X = transform(make_dataset()[0])
    y = np.where(np.arange(len(X)) == 1, 2, np.arange(len(X)) % 2)  # class 2 has one row
    classifier = make_plus_estimator().fit(X, y)
    np.testing.assert_allclose(classifier.predict_proba(X).sum(1), 1)
    assert classifier.predict(X[:0]).shape == (0,)
    regressor = make_plus_estimator(TangoRegressor).fit(X, np.full(len(X), 7.0))
    assert regressor.predict(X).tolist() == [7] * len(X)


def test_probabilities_are_calibrated_on_a_rare_class():
    X, _ = make_dataset(1000)
    X_test, _ = make_dataset(1000, seed=2)
    y = X["a"] + np.random.default_rng(1).normal(size=1000) > 2.3
    actual = make_plus_estimator(max_epochs=30).fit(X, y).predict_proba(X_test)[:, 1]
    expected = norm.sf(2.3 - X_test["a"])
    assert y.mean() < 0.06
    assert abs(actual - expected).mean() < abs(y.mean() - expected).mean() / 2


@pytest.mark.parametrize(
    "params, message",
    [
        ({"conv": "gat"}, "variant='SF'"),
        ({"n_tres": 5}, "n_trees"),
        ({"n_trees": 0}, "positive integer"),
        ({"leaves": "no"}, "True or False"),
        (dict.fromkeys(LEARNER_SWITCHES, False), "Keep at least one"),
    ],
)
def test_fit_rejects_invalid_params(params, message):
    with pytest.raises(ValueError, match=message):
        make_plus_estimator(params=params).fit(*make_dataset())


def test_fit_rejects_base_and_a_single_group():
    with pytest.raises(ValueError, match="variant='SF'"):
        make_plus_estimator().fit(*make_dataset(), base=FTTransformerClassifier())
    with pytest.raises(ValueError, match="at least 2"):
        make_plus_estimator().fit(*make_dataset(), groups=np.zeros(200))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator_class", [TangoClassifier, TangoRegressor])
def test_estimator_passes_sklearn_checks(estimator_class, few_kernel_steps):
    run_estimator_checks(make_plus_estimator(estimator_class, max_epochs=1))


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.frames
def test_format_2_fixture_gives_the_stored_predictions(task):
    "The fixture files are frozen: every later version must pass without rewriting them."
    X = pd.read_csv(FIXTURE_DIRECTORY / "format_1/rows.csv")
    expected = json.loads((FIXTURE_DIRECTORY / "format_2/expected.json").read_text())[task]
    path = FIXTURE_DIRECTORY / f"format_2/{task}.tango"
    model = load_model(path)
    predict = getattr(model, "predict_proba", model.predict)
    np.testing.assert_allclose(predict(X), expected["output"], atol=1e-4, rtol=0)
    assert model.neighbors(X, k=1)["neighbor"].tolist() == expected["neighbors"]
    assert load_file(path)["0/leaves/right"].dtype == torch.int32
