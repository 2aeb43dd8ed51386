"""The default pipeline keeps signal that the paper's pipeline drops."""

import numpy as np
import pandas as pd
import pytest
from factories import make_dataset, make_estimator
from sklearn.metrics import roc_auc_score

from tango_nb import (
    CatBoostRegressor,
    TangoClassifier,
    TangoRegressor,
    XGBoostClassifier,
    XGBoostRegressor,
    load_model,
)
from tango_nb.benchmark.registry import get_method_spec
from tango_nb.benchmark.registry import make_estimator as make_benchmark_estimator
from tango_nb.methods.encoding import make_fit_data
from tango_nb.training.fit_data import Budget
from tango_nb.training.metrics import rmse

BUDGET = Budget("custom", trials=1, patience=2, max_epochs=3)


def make_regressor(variant="plus", **arguments):
    return make_estimator(variant, TangoRegressor, **arguments)


def make_log_normal_dataset(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return X, np.exp(3 + 1.5 * X[:, 0] + X[:, 1] + 0.5 * rng.normal(size=row_count))


def make_timestamps(row_count):
    rng = np.random.default_rng(0)
    local = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(500_000, size=row_count), "m")
    offsets = rng.choice(["-08:00", "+00:00", "+05:30", "+11:00"], row_count)
    X = pd.DataFrame({"sent": local.strftime("%Y-%m-%dT%H:%M:%S") + offsets})
    return X, (local.hour >= 9) & (local.hour < 17)


@pytest.mark.parametrize("value", [1.0, True, pd.Timestamp("2024-01-01")])
def test_missing_value_indicator_predicts_the_label(value):
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.5
    column = pd.Series([value] * 300).where(y)
    X = pd.DataFrame({"flag": column, "noise": rng.normal(size=300)})
    for features in X, X[["flag"]]:
        model = make_estimator("plus").fit(features[:200], y[:200])
        assert roc_auc_score(y[200:], model.predict_proba(features[200:])[:, 1]) > 0.99


def test_weekday_predicts_a_weekend_effect():
    days = pd.date_range("2023-01-01", periods=730)
    y = 100 + 40 * (days.day_of_week >= 5) + np.random.default_rng(0).normal(0, 5, 730)
    X = pd.DataFrame({"day": days.strftime("%Y-%m-%d")})
    assert rmse(y[600:], make_regressor().fit(X[:600], y[:600]).predict(X[600:])) < 8


def test_local_time_predicts_office_hours():
    X, y = make_timestamps(600)
    assert XGBoostClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.97


def test_log_normal_target_beats_catboost_without_biasing_the_total():
    X, y = make_log_normal_dataset(400, seed=0)
    X_test, y_test = make_log_normal_dataset(4000, seed=1)
    model = make_regressor(max_epochs=20).fit(X, y)
    predicted = model.predict(X_test)
    assert predicted.min() >= 0 and model.out_of_fold_.min() >= 0
    assert predicted.sum() == pytest.approx(y_test.sum(), rel=0.15)
    for pipeline in "default", "paper":
        baseline = CatBoostRegressor(pipeline=pipeline, max_epochs=300).fit(X, y).predict(X_test)
        assert np.median(abs(predicted - y_test)) < np.median(abs(baseline - y_test))


def test_non_negative_target_is_only_clipped():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X[:, 0].clip(0)
    default, paper = (make_regressor(pipeline=name).fit(X, y) for name in ("default", "paper"))
    assert paper.predict(3 * X).min() < 0
    np.testing.assert_array_equal(default.predict(3 * X), paper.predict(3 * X).clip(0))
    np.testing.assert_array_equal(default.out_of_fold_, paper.out_of_fold_.clip(0))


def test_target_with_a_negative_value_is_not_clipped():
    X = np.linspace(-1, 1, 100)[:, None]
    assert XGBoostRegressor().fit(X, X[:, 0]).predict(X).min() < -0.5


@pytest.mark.filterwarnings("ignore:Ignoring")
@pytest.mark.parametrize("copy_counts", [3, np.arange(120) % 4 + 1])
@pytest.mark.parametrize("variant", ["plus", "SF"])
def test_copied_rows_give_the_model_without_copies(variant, copy_counts):
    X, y = make_dataset(120)
    index = np.arange(120).repeat(copy_counts)
    copied = X.iloc[index].assign(row_id=np.arange(len(index)))
    model = make_estimator(variant).fit(copied, y[index])
    expected = make_estimator(variant).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(copied), expected.predict_proba(copied))
    if variant == "plus":
        np.testing.assert_array_equal(model.out_of_fold_, expected.out_of_fold_[index])


def test_identical_rows_that_are_not_copies_keep_their_frequencies():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(2000, 3))
    y = rng.random(2000) < 0.05
    model = make_estimator("plus").fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.015)


@pytest.mark.parametrize(
    "levels", [np.random.default_rng(0).integers(60, size=420), np.arange(420) % 60]
)
def test_repeats_of_one_categorical_column_are_not_copies(levels):
    X, y = pd.DataFrame({"product": [f"product {level}" for level in levels]}), levels % 2
    model = make_estimator("plus").fit(X, y)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.95


@pytest.mark.parametrize("cross_fitting", [False, True])
def test_identical_rows_stay_on_one_side_of_a_split(cross_fitting):
    x = np.r_[np.arange(100.0).repeat(2), np.zeros(25)]  # too many zeros to count as copies
    fit_data, _ = make_fit_data(
        x[:, None], x, task="regression", metric="rmse", budget=BUDGET, cross_fitting=cross_fitting
    )
    assert len(fit_data.train) + len(fit_data.validation) == len(x)
    if cross_fitting:
        assert pd.Series(fit_data.folds).groupby(x).nunique().max() == 1
    else:
        assert not np.isin(fit_data.validation.numbers, fit_data.train.numbers).any()


@pytest.mark.parametrize("variant", ["plus", "SF"])
def test_model_file_keeps_the_added_features_and_the_link(variant, tmp_path):
    X, _ = make_timestamps(150)
    numbers, y = make_log_normal_dataset(150, seed=0)
    X["size"] = np.where(numbers[:, 2] > 1, np.nan, numbers[:, 0])
    X["plan"] = ["basic", "full"] * 75
    model = make_regressor(variant).fit(X, y)
    assert model.target_link_.is_logarithmic
    model.save(tmp_path / "model.tango", neighbors=True)
    loaded = load_model(tmp_path / "model.tango")
    for name in "sent", "size":
        assert loaded.preprocessor_.encoders_[name] == model.preprocessor_.encoders_[name]
    np.testing.assert_array_equal(
        loaded.predict(X.assign(plan="FULL")), model.predict(X.assign(plan="full"))
    )
    row = X[X["size"].isna()].iloc[0]
    assert loaded.neighbors(row, k=1)["neighbor"].item() == row.name
    assert "size is missing" in [text.get_text() for text in loaded.explain(row).texts]
    assert loaded.draw_graph(X, y).collections


def test_benchmark_keeps_the_paper_pipeline():
    X, y = make_log_normal_dataset(100, seed=0)
    X[:10, 0] = np.nan
    model = make_benchmark_estimator(get_method_spec("xgboost"), "regression", max_epochs=2)
    model.fit(X, y)
    assert model.preprocessor_.continuous_ == ["x0", "x1", "x2"]
    assert not model.target_link_.is_non_negative


@pytest.mark.parametrize(("pipeline", "is_unscaled"), [("paper", True), ("default", False)])
def test_unstandardized_target_requires_the_paper_pipeline(pipeline, is_unscaled):
    budget = Budget("custom", trials=1, patience=2, max_epochs=3, standardize_target=False)
    y = np.arange(50.0)
    model = XGBoostRegressor(budget=budget, pipeline=pipeline).fit(y[:, None], y)
    assert ((model.target_mean_, model.target_scale_) == (0, 1)) == is_unscaled


def test_overwritten_class_attribute_raises():
    class StaticClassifier(TangoClassifier):
        variant = "SF"

    with pytest.raises(ValueError, match="variant='SF'.*GraphMethod"):
        StaticClassifier().fit(*make_dataset())
