"""The tree estimators, and the contract of the base estimator as tested through them."""

import pickle
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from factories import run_estimator_checks
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from tango_nb.methods import trees
from tango_nb.methods.trees import (
    CatBoostClassifier,
    CatBoostRegressor,
    XGBoostClassifier,
    XGBoostRegressor,
)
from tango_nb.methods.validation import MAX_ROWS
from tango_nb.training.metrics import find_best_threshold, macro_f1
from tango_nb.training.search import BUDGETS
from tango_nb.utils.errors import UnavailableError

CLASSIFIERS = [XGBoostClassifier, CatBoostClassifier]
REGRESSORS = [XGBoostRegressor, CatBoostRegressor]


def make_tree_estimator(estimator_class, **options):
    params = {"learning_rate": 0.5, "max_depth": 3}
    return estimator_class(**{"max_epochs": 20, "params": params, "device": "cpu"} | options)


def make_frame(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n)})
    X["color"] = rng.choice(["red", "green", "blue", None], n)
    return X.set_axis(rng.integers(50, size=n))  # a shuffled index with repeats


X = make_frame()
Y_CONTINUOUS = (X.a + 2 * (X.color == "red")).to_numpy()
Y_BINARY = Y_CONTINUOUS > 0.5


def get_target(estimator_class):
    return Y_BINARY if estimator_class in CLASSIFIERS else Y_CONTINUOUS


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator_class", CLASSIFIERS + REGRESSORS)
def test_estimator_passes_sklearn_checks(estimator_class):
    run_estimator_checks(
        make_tree_estimator(estimator_class, params={"learning_rate": 0.15, "max_depth": 3})
    )


@pytest.mark.parametrize("estimator_class", CLASSIFIERS + REGRESSORS)
def test_fit_is_reproducible_and_has_no_side_effects(estimator_class, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame = X.copy()
    y = get_target(estimator_class).copy()
    state = random.getstate(), pickle.dumps(np.random.get_state())
    model = estimator_class(max_epochs=150).fit(frame, y)
    assert (random.getstate(), pickle.dumps(np.random.get_state())) == state
    assert frame.equals(X) and (y == get_target(estimator_class)).all()
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")
    assert model.score(X, y) > 0.9
    assert (clone(model).fit(X, y).predict(X[X.columns[::-1]]) == model.predict(X)).all()
    assert model.predict(X[:0]).shape == (0,) and model.predict(X[:1]).shape == (1,)


@pytest.mark.parametrize("estimator_class", CLASSIFIERS + REGRESSORS)
def test_early_stopping_keeps_the_best_round(estimator_class):
    y = np.random.default_rng(0).permutation(
        get_target(estimator_class)
    )  # noise, so the model overfits early
    model = make_tree_estimator(estimator_class, max_epochs=None, patience=7).fit(X, y)
    losses = model.model_.curve["validation"]
    assert len(losses) == np.argmin(losses) + 1 + 7
    assert model.history_.score.item() == pytest.approx(min(losses), rel=1e-5)


@pytest.mark.parametrize("estimator_class", [XGBoostClassifier, CatBoostRegressor])
def test_search_resumes_and_keeps_fixed_params(estimator_class, tmp_path):
    model = estimator_class(budget="fast", max_epochs=5, params={"max_depth": 2}, device="cpu")
    first = clone(model).fit(X, get_target(estimator_class), journal=tmp_path / "journal")
    resumed = clone(model).fit(X, get_target(estimator_class), journal=tmp_path / "journal")
    assert len(first.history_) == 15 and (first.history_.max_depth == 2).all()
    assert first.history_.score.nunique() > 10
    assert (
        resumed.history_.equals(first.history_) and (resumed.predict(X) == first.predict(X)).all()
    )


def test_catboost_receives_cat_features_temperature_and_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    models = [
        make_tree_estimator(CatBoostRegressor, params={"bagging_temperature": t}).fit(
            X, Y_CONTINUOUS
        )
        for t in (0, 1)
    ]
    assert (models[0].predict(X) != models[1].predict(X)).any()
    assert models[0].model_.booster.get_cat_feature_indices() == [2]
    assert models[0].model_.booster.get_params()["thread_count"] == 1


@pytest.mark.parametrize("estimator_class", CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize(
    "frame",
    [X[["a"]], X[["color"]], X.assign(a=1.0)[["a"]], X[:10], X.assign(b=[np.inf, 1e30] * 100)],
    ids=["continuous", "categorical", "constant", "ten rows", "extreme"],
)
def test_fit_smoke_on_degenerate_datasets(estimator_class, frame):
    model = make_tree_estimator(estimator_class).fit(
        frame, get_target(estimator_class)[: len(frame)]
    )
    assert np.isfinite(model.predict(frame)).all()


@pytest.mark.parametrize(
    "y",
    [
        np.where(Y_BINARY, "yes", "no"),
        np.where(Y_BINARY, 7, 3),
        np.where(Y_BINARY, 7.0, 3.0),
        Y_BINARY,
        Y_BINARY.tolist(),
        pd.Series(Y_BINARY, dtype="boolean"),
        pd.Series(Y_BINARY * 5, dtype="Int64"),
        pd.Series(np.where(Y_BINARY, "1", "None"), dtype="string"),
        pd.Categorical(np.where(Y_BINARY, "b", "a"), categories=["unused", "b", "a"]),
    ],
)
def test_predict_preserves_label_types(y):
    model = make_tree_estimator(XGBoostClassifier).fit(X, y)
    labels = pd.Series(y).tolist()
    assert model.classes_.tolist() == sorted(set(labels))
    predicted = model.predict(X).tolist()
    assert {type(label) for label in predicted} == {type(labels[0])}
    assert np.mean([a == b for a, b in zip(predicted, labels)]) > 0.9


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_classifier_supports_rare_and_validation_only_classes(estimator_class):
    y = np.where(Y_BINARY, "b", "d")
    y[0] = "c"  # one row
    model = make_tree_estimator(estimator_class, metric="macro_f1").fit(X, y)
    assert model.predict_proba(X).shape == (200, 3) and model.threshold_ is None
    model.fit(X, y, X[:3], ["a", "b", "e"])  # two classes that only validation has
    assert model.classes_.tolist() == list("abcde") and model.predict_proba(X).shape == (200, 5)
    assert (model.predict(X) == y).mean() > 0.7


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_probabilities_are_calibrated_by_default(estimator_class):
    frame = make_frame(2000)
    y = frame.a + np.random.default_rng(1).normal(size=2000) > 1.645 * 2**0.5  # 5% positive
    model = estimator_class(max_epochs=300, device="cpu").fit(frame, y)
    probabilities = model.predict_proba(frame)
    assert probabilities[:, 1].mean() == pytest.approx(y.mean(), abs=0.015)
    assert (model.predict(frame) == probabilities.argmax(axis=1)).all()


def test_threshold_tuning_requires_macro_f1_and_tunes_threshold():
    class ThresholdTuningClassifier(XGBoostClassifier):
        tunes_threshold = True

    frame = make_frame(2000)
    y = (frame.a + np.random.default_rng(1).normal(size=2000) > 2).to_numpy()
    data = frame[:1000], y[:1000], frame[1000:], y[1000:]
    model = make_tree_estimator(ThresholdTuningClassifier, metric="macro_f1").fit(*data)
    assert model.threshold_ == find_best_threshold(
        y[1000:], model.predict_proba(frame[1000:])[:, 1]
    )
    assert model.threshold_ < 0.5
    assert model.history_.score.item() == macro_f1(y[1000:], model.predict(frame[1000:]))
    assert model.fit(*data[:3], np.zeros(1000, bool)).threshold_ == 0.5  # no positives
    assert make_tree_estimator(ThresholdTuningClassifier).fit(*data).threshold_ == 0.5
    assert make_tree_estimator(XGBoostClassifier, metric="macro_f1").fit(*data).threshold_ == 0.5


@pytest.mark.parametrize("estimator_class", REGRESSORS)
def test_regressor_predicts_in_target_units(estimator_class):
    expected = make_tree_estimator(estimator_class).fit(X, Y_CONTINUOUS).predict(X)
    np.testing.assert_allclose(
        make_tree_estimator(estimator_class).fit(X, Y_CONTINUOUS + 1e9).predict(X) - 1e9,
        expected,
        atol=1e-3,
    )
    np.testing.assert_allclose(
        make_tree_estimator(estimator_class).fit(X, Y_CONTINUOUS * 1e-9).predict(X) * 1e9,
        expected,
        atol=1e-3,
    )
    assert (make_tree_estimator(estimator_class).fit(X, np.full(200, 0.1)).predict(X) == 0.1).all()
    heavy_tailed = np.exp(2 * Y_CONTINUOUS)
    assert (
        np.corrcoef(
            make_tree_estimator(estimator_class).fit(X, heavy_tailed).predict(X), heavy_tailed
        )[0, 1]
        > 0.5
    )


def test_preprocessing_excludes_validation_rows():
    model = make_tree_estimator(XGBoostRegressor).fit(
        X, Y_CONTINUOUS, X.assign(a=50.0, color="new"), Y_CONTINUOUS + 50
    )
    assert model.target_mean_ == pytest.approx(Y_CONTINUOUS.mean())
    assert model._encode_features(X).numbers[:, 0].mean() == pytest.approx(0)
    assert model.preprocessor_.cardinalities_ == [4]


@pytest.mark.parametrize(
    "estimator_class, options, data, message",
    [
        (XGBoostClassifier, {}, (X, [None, "a", "b", "a"] * 50), "missing .* 50 of the rows"),
        (XGBoostClassifier, {}, (X, ["a"] * 200), "only one class, 'a'"),
        (XGBoostClassifier, {}, (X, Y_CONTINUOUS), "continuous.*regressor"),
        (XGBoostClassifier, {}, (X, np.arange(200) % 101), "101 classes.*100"),
        (XGBoostClassifier, {}, (X, [1, "a"] * 100), "mixes"),
        (XGBoostClassifier, {}, (X, [1, 0] * 100, X, ["1", "0"] * 100), "y_val"),
        (XGBoostClassifier, {}, (X, Y_BINARY[:9]), "9 values for 200 rows"),
        (XGBoostClassifier, {}, (X, Y_BINARY, X), "both X_val and y_val"),
        (XGBoostClassifier, {}, (X, Y_BINARY, X[:0], []), "X_val has no rows"),
        (XGBoostClassifier, {"metric": "f1"}, (X, Y_BINARY), "macro_f1"),
        (XGBoostRegressor, {"metric": "macro_f1"}, (X, Y_CONTINUOUS), "rmse"),
        (XGBoostRegressor, {}, (X, ["low", "high"] * 100), "numbers.*'low'.*classifier"),
        (XGBoostRegressor, {}, (X, [np.inf, 1] * 100), "infinity"),
        (XGBoostRegressor, {}, (X, pd.date_range("2020", periods=200)), "dates"),
        (XGBoostRegressor, {}, (np.broadcast_to(0.0, (MAX_ROWS + 1, 1)), None), "2,000,000"),
        (XGBoostRegressor, {}, (np.zeros((5, 1001)), None), "1,001 columns"),
        (XGBoostRegressor, {"budget": "fats"}, (X, Y_CONTINUOUS), "'fast'"),
        (XGBoostRegressor, {"params": {"depth": 3}}, (X, Y_CONTINUOUS), "'max_depth'"),
        (XGBoostRegressor, {"params": ["max_depth"]}, (X, Y_CONTINUOUS), "params must be a dict"),
        (XGBoostRegressor, {"patience": 0}, (X, Y_CONTINUOUS), "patience"),
        (XGBoostRegressor, {"random_state": -1}, (X, Y_CONTINUOUS), "random_state"),
        (XGBoostRegressor, {"device": "gpu"}, (X, Y_CONTINUOUS), "device"),
    ],
)
def test_fit_rejects_invalid_input(estimator_class, options, data, message):
    with pytest.raises(ValueError, match=message):
        estimator_class(**options).fit(*data)


def test_failed_refit_leaves_the_estimator_unfitted():
    model = make_tree_estimator(XGBoostClassifier).fit(X, Y_BINARY)
    with pytest.raises(ValueError):
        model.fit(X, Y_CONTINUOUS)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_grid_search_accepts_a_data_frame():
    grid = {"params": [{"learning_rate": 1e-5}, {"learning_rate": 0.5}]}
    search = GridSearchCV(make_tree_estimator(XGBoostRegressor), grid, cv=2).fit(X, Y_CONTINUOUS)
    assert search.best_estimator_.params_["learning_rate"] == 0.5


def test_catboost_uses_the_cpu_for_a_small_dataset(monkeypatch):
    monkeypatch.setattr(trees, "resolve_gpu_index", lambda device: 0)
    assert (
        make_tree_estimator(CatBoostClassifier, device="auto")
        .fit(X, Y_BINARY)
        .model_.facts["device"]
        == "cpu"
    )


def test_xgboost_auto_uses_the_cpu_beside_a_gpu(monkeypatch):
    monkeypatch.setattr(trees, "resolve_gpu_index", lambda device: 0)
    model = make_tree_estimator(XGBoostClassifier, device="auto").fit(X, Y_BINARY)
    assert model.model_.facts["device"] == "cpu"


@pytest.mark.filterwarnings("ignore:.*(GPU|CUDA)")
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_xgboost_rejects_a_gpu_that_it_cannot_use(monkeypatch):
    model = make_tree_estimator(XGBoostClassifier, device="cuda")
    with pytest.raises(UnavailableError, match="no GPU for device='cuda'"):
        model.fit(X, Y_BINARY)
    monkeypatch.setattr(trees, "resolve_gpu_index", lambda device: 0)  # only torch finds one
    with pytest.raises(UnavailableError, match="XGBoost cannot use device='cuda'"):
        model.fit(X, Y_BINARY)


@pytest.mark.parametrize(
    "estimator_class, budget, y, expected",
    [
        (CatBoostClassifier, "paper", Y_BINARY, ("Ordered", 128)),
        (CatBoostClassifier, "paper", np.arange(200) % 3, ("Plain", 128)),
        (CatBoostClassifier, "default", Y_BINARY, ("Plain", 254)),
        (CatBoostRegressor, "paper", Y_CONTINUOUS, ("Plain", 254)),
    ],
)
def test_catboost_classifier_has_gpu_defaults_at_the_paper_budget(
    estimator_class, budget, y, expected
):
    budget = replace(BUDGETS[budget], trials=1)
    model = make_tree_estimator(estimator_class, budget=budget, max_epochs=None, patience=2)
    options = model.fit(X, y).model_.booster.get_all_params()
    assert (options["boosting_type"], options["border_count"]) == expected


@pytest.mark.parametrize("budget, expected_scale", [("paper", 1), ("fast", Y_CONTINUOUS.std())])
def test_paper_budget_trains_on_the_target_as_given(budget, expected_scale):
    budget = replace(BUDGETS[budget], trials=1)
    model = make_tree_estimator(XGBoostRegressor, budget=budget, pipeline="paper")
    model.fit(X, Y_CONTINUOUS, X, Y_CONTINUOUS)
    assert model.target_scale_ == pytest.approx(expected_scale)
