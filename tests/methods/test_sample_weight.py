"""Sample weights, class weights and nested hyperparameters, across the estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from factories import BACKBONE_PARAMS, make_dataset, make_estimator
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from tango_nb import FTTransformerClassifier, FTTransformerRegressor, TangoRegressor
from tango_nb.methods.adapter import wrap_estimator
from tango_nb.methods.bagging import BaggedXGBoostClassifier, BaggedXGBoostRegressor
from tango_nb.methods.trees import CatBoostClassifier, XGBoostClassifier, XGBoostRegressor
from tango_nb.training.metrics import THRESHOLDS

FAST = {"lr": 0.01, "lr_gnn": 0.02, "conv": "gcn"}
BOOSTING = {"params": {"learning_rate": 0.3, "max_depth": 2}, "max_epochs": 30}
ESTIMATORS = {
    "plus": make_estimator("plus", max_epochs=5),
    "plus, regression": make_estimator("plus", TangoRegressor, 5),
    "SF": make_estimator("SF", max_epochs=20, params=FAST),
    "DE, sampled": make_estimator("DE", max_epochs=10, params=FAST, memory_gib=5e-4),
    "SE, regression": make_estimator("SE", TangoRegressor, 20, FAST),
    "FT": FTTransformerClassifier(params=BACKBONE_PARAMS | {"lr": 0.01}, max_epochs=20),
    "FT, regression": FTTransformerRegressor(params=BACKBONE_PARAMS | {"lr": 0.01}, max_epochs=20),
    "XGBoost": XGBoostClassifier(**BOOSTING),
    "CatBoost": CatBoostClassifier(**BOOSTING),
    "bagged": BaggedXGBoostRegressor(**BOOSTING),
    "adapter": wrap_estimator(LogisticRegression()),
}


def make_coin_tosses(row_count=300):
    rng = np.random.default_rng(0)
    return rng.normal(size=(row_count, 2)), rng.permutation(row_count) % 2


@pytest.mark.filterwarnings("ignore::tango_nb.training.modules.SampledWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_fit_predicts_the_weighted_mean_of_a_random_target(name):
    X, y = make_coin_tosses()
    model = clone(ESTIMATORS[name]).fit(X, y, sample_weight=np.where(y, 9, 1))
    predicted = model.predict(X) if model.task == "regression" else model.predict_proba(X)[:, 1]
    assert predicted.mean() == pytest.approx(0.9, abs=0.1)


@pytest.mark.frames
@pytest.mark.filterwarnings("ignore:'a' is far outside")
def test_fit_with_zero_weights_equals_a_fit_without_those_rows():
    X, y = make_dataset()
    is_kept, groups = np.arange(200) % 4 > 0, np.arange(200) // 2
    X.loc[~is_kept, "a"] = 1e6
    model = BaggedXGBoostClassifier(**BOOSTING)
    expected = clone(model).fit(X[is_kept], y[is_kept], groups=groups[is_kept])
    model.fit(X, y, sample_weight=pd.Series(0.3 * is_kept), groups=groups)
    np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    np.testing.assert_array_equal(model.out_of_fold_[is_kept], expected.out_of_fold_)
    assert np.isnan(model.out_of_fold_[~is_kept]).all()


def test_fit_gives_a_copied_row_the_mean_weight_of_its_copies():
    X, y = make_coin_tosses()
    weight = np.random.default_rng(0).integers(1, 5, size=(2, 300))
    model = XGBoostClassifier(**BOOSTING)
    expected = clone(model).fit(X, y, sample_weight=weight.mean(0)).predict_proba(X)
    model.fit(np.tile(X, (2, 1)), np.tile(y, 2), sample_weight=weight.ravel())
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_fit_weights_the_trial_score_and_the_threshold():
    X, y = make_coin_tosses()
    X[:, 0] += y
    weight = np.where(y, 9, 1)
    model = BaggedXGBoostClassifier(metric="macro_f1", **BOOSTING).fit(X, y, sample_weight=weight)
    probability = model.out_of_fold_[:, 1]
    scores = {
        threshold: f1_score(y, probability > threshold, average="macro", sample_weight=weight)
        for threshold in THRESHOLDS
    }
    trial = model.history_.iloc[0]
    assert [trial.score, scores[model.threshold_]] == pytest.approx([max(scores.values())] * 2)
    assert trial.validation_loss == pytest.approx(log_loss(y, probability, sample_weight=weight))


def test_fit_weights_early_stopping_by_sample_weight_val():
    X, y = make_coin_tosses()
    weight = np.arange(100) % 3
    model = clone(ESTIMATORS["FT"]).set_params(max_epochs=3)
    model.fit(X[100:], y[100:], X[:100], y[:100], sample_weight_val=weight)
    expected = log_loss(y[:100], model.predict_proba(X[:100]), sample_weight=weight)
    assert min(model.model_.curve["validation"]) == pytest.approx(expected, rel=1e-4)


def test_class_weight_equals_the_corresponding_sample_weight():
    X, y = make_dataset()
    ratio = np.sum(y == "no") / np.sum(y == "yes")
    model = XGBoostClassifier(**BOOSTING)
    expected = model.fit(X, y, sample_weight=np.where(y == "yes", ratio, 1)).predict_proba(X)
    for class_weight in "balanced", {"yes": ratio}:
        model.set_params(class_weight=class_weight).fit(X, y)
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_class_weight_replaces_the_balancing_for_macro_f1():
    X, y = make_coin_tosses()
    model = clone(ESTIMATORS["FT"]).set_params(metric="macro_f1", class_weight={1: 9})
    assert model.fit(X, y).predict_proba(X)[:, 1].mean() > 0.8


@pytest.mark.parametrize(
    "estimator, weight, message",
    [
        (wrap_estimator(KNeighborsClassifier()), np.arange(300), "not support sample_weight"),
        (make_estimator(params={"loss": torch.nn.CrossEntropyLoss()}), np.arange(300), "custom"),
        (XGBoostClassifier(), make_coin_tosses()[1], "only one class"),
        (XGBoostRegressor(), np.ones(3), r"shape \(300,\)"),
        (XGBoostRegressor(), np.full(300, np.nan), "got nan"),
        (XGBoostRegressor(), ["high"] * 300, "must hold numbers"),
        (XGBoostClassifier(class_weight="auto"), None, "got 'auto'"),
        (XGBoostClassifier(class_weight={1: 0}), None, "positive number"),
    ],
)
def test_fit_rejects_weights_that_it_cannot_apply(estimator, weight, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_coin_tosses(), sample_weight=weight)


def test_grid_search_routes_sample_weight_and_sets_nested_params():
    X, y = make_coin_tosses()
    with sklearn.config_context(enable_metadata_routing=True):
        model = XGBoostClassifier(**BOOSTING).set_fit_request(sample_weight=True)
        pipeline = Pipeline([("model", model.set_score_request(sample_weight=True))])
        search = GridSearchCV(pipeline, {"model__params__subsample": [0.7, 0.9]}, cv=2)
        search.fit(X, y, sample_weight=np.where(y, 9, 1))
    best = search.best_estimator_["model"]
    assert best.params_["subsample"] == search.best_params_["model__params__subsample"]
    assert best.params_["max_depth"] == 2 and "subsample" not in model.params
    assert best.predict_proba(X)[:, 1].mean() > 0.8


def test_set_params_checks_a_nested_name_against_the_new_variant():
    model = TangoRegressor()
    with pytest.raises(ValueError, match="Did you mean 'dropout'"):
        model.set_params(params__dropuot=0.3)
    assert model.params is None
    assert clone(model.set_params(params__conv="gat", variant="SF")).params == {"conv": "gat"}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_fit_accepts_weights_that_underflow_float32(name):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = clone(ESTIMATORS[name])
    is_classifier = model.task == "classification"
    is_recent = np.arange(200) >= 60
    y = np.where(is_recent, X[:, 0], -X[:, 0])
    y = y > 0 if is_classifier else y
    model.fit(X, y, sample_weight=np.where(is_recent, 1, np.geomspace(1e-300, 1e-20, 200)))
    output = model.predict_proba(X)[:, 1] if is_classifier else model.predict(X)
    assert np.corrcoef(output, X[:, 0])[0, 1] > 0.6
