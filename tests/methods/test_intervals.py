"""`TangoRegressor.predict_interval`: coverage, widths, the target link and the time order."""

import numpy as np
import pandas as pd
import pytest
from factories import make_estimator

from tango_nb import TangoRegressor, load_model
from tango_nb.data.preprocessing import EncodedFeatures
from tango_nb.methods.interval_calibration import (
    IntervalCalibration,
    Residuals,
    compute_extrapolation_factor,
    compute_ranges,
    make_quantile_table,
)

pytestmark = pytest.mark.filterwarnings("ignore::tango_nb.data.data_shift.DataShiftWarning")


def make_regressor(**arguments):
    forest_only = {"encoder": False, "neighbours": False, "feature_nodes": False, "n_trees": 15}
    return make_estimator("plus", TangoRegressor, params=forest_only, **arguments)


def make_heteroscedastic_data(row_count=4000):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (row_count, 3))
    return X, X[:, 0] + rng.normal(0, np.where(X[:, 1] > 0, 1, 0.25))


def make_drifting_data(frequency="W"):  # many years, so that the month says nothing of the trend
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"day": pd.date_range("2020", periods=800, freq=frequency), "x": rng.normal(size=800)}
    )
    return X, np.linspace(0, 10, 800) + X["x"].to_numpy() + rng.normal(0, 0.3, 800)


def compute_coverage(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.fixture(scope="module")
def model():
    X, y = make_heteroscedastic_data(12_000)
    return make_regressor().fit(X[:4000], y[:4000])


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_predict_interval_has_the_requested_coverage(model, coverage):
    X, y = make_heteroscedastic_data(12_000)
    actual = compute_coverage(model, X[4000:], y[4000:], coverage)
    assert actual == pytest.approx(coverage, abs=0.07 * np.sqrt(coverage * (1 - coverage)))


def test_predict_interval_widens_with_noise_and_extrapolation(model):
    quiet, noisy, distant = np.diff(
        model.predict_interval([[0, -0.5, 0], [0, 0.5, 0], [5, 0.5, 0]])
    )
    assert 2 * quiet < noisy < distant / 2
    assert model.predict_interval(np.empty((0, 3))).shape == (0, 2)


def test_predict_interval_uses_the_validation_rows_of_a_paper_variant():
    X, y = make_heteroscedastic_data()
    model = make_estimator("SF", TangoRegressor).fit(X[:200], y[:200], X[200:1200], y[200:1200])
    assert compute_coverage(model, X[1200:], y[1200:]) == pytest.approx(0.9, abs=0.03)


def test_predict_interval_follows_the_target_link():
    X, y = make_heteroscedastic_data()
    model = make_regressor().fit(X[:1000], np.exp(y[:1000]))
    assert model.target_link_.is_logarithmic and model.predict_interval(X).min() > 0
    assert compute_coverage(model, X[1000:], np.exp(y[1000:])) == pytest.approx(0.9, abs=0.03)
    assert make_regressor().fit(X[:200], y[:200].clip(min=0)).predict_interval(X).min() == 0
    assert (make_regressor().fit(X[:50], np.full(50, 7)).predict_interval(X) == 7).all()


@pytest.mark.frames
@pytest.mark.parametrize("source", ["date column", "index", "times"])
def test_predict_interval_covers_later_rows_of_a_drifting_target(source):
    X, y = make_drifting_data()
    if source != "date column":
        X = X.set_index("day").assign(step=np.arange(800) / 7)
    train = np.random.default_rng(0).permutation(640)
    if source == "times":
        X = X.reset_index(drop=True)
    ordered = make_regressor().fit(
        X.iloc[train], y[train], times=train if source == "times" else None
    )
    unordered = make_regressor(infer_time_order=False).fit(X.iloc[train], y[train])
    assert compute_coverage(unordered, X[640:], y[640:]) < 0.6
    assert compute_coverage(ordered, X[640:], y[640:]) > 0.87
    np.testing.assert_array_equal(ordered.predict(X), unordered.predict(X))


def test_predict_interval_widens_with_elapsed_time_but_not_at_new_year():
    X, y = make_drifting_data("D")
    model = make_regressor().fit(X[:725], y[:725])
    days = pd.to_datetime(["2021-12-31", "2022-01-01", "2025-01-01"])
    before, after, distant = np.diff(model.predict_interval(pd.DataFrame({"day": days, "x": 0.0})))
    assert after < 1.5 * before < distant / 2


def test_time_order_retrains_the_backbone_of_a_paper_variant(monkeypatch):
    from tango_nb.methods import trainers

    row_counts, train_backbone = [], trainers.train_backbone

    def record_row_count(backbone, fit_data, *arguments):
        row_counts.append(len(fit_data.train))
        return train_backbone(backbone, fit_data, *arguments)

    monkeypatch.setattr(trainers, "train_backbone", record_row_count)
    X, y = make_drifting_data()
    make_estimator("DF", TangoRegressor, max_epochs=1).fit(X[:135], y[:135])
    assert row_counts == [120, 80]


def test_loaded_model_predicts_the_same_intervals(model, tmp_path):
    X, _ = make_heteroscedastic_data(100)
    model.save(tmp_path / "model.tango")
    loaded = load_model(tmp_path / "model.tango")
    np.testing.assert_array_equal(
        loaded.predict_interval(3 * X, 0.83), model.predict_interval(3 * X, 0.83)
    )
    loaded.interval_calibration_ = None
    loaded.save(tmp_path / "model.tango")
    with pytest.raises(ValueError, match="saved without an interval calibration"):
        load_model(tmp_path / "model.tango").predict_interval(X)


def test_quantile_table_weights_the_scores():
    scores = np.linspace(0, 1, 3000)
    levels, values = make_quantile_table(scores, weight=scores + 1e-9)  # the CDF is scores**2
    assert len(levels) <= 65
    np.testing.assert_allclose(np.interp([0.5, 0.9], levels, values) ** 2, [0.5, 0.9], atol=0.01)


@pytest.mark.parametrize("row_count", [5, 18])
def test_predict_interval_rejects_a_coverage_that_needs_more_rows(row_count):
    X, y = make_heteroscedastic_data(row_count)
    with pytest.raises(ValueError, match="requires at least 19 held-out rows"):
        make_regressor().fit(X, y).predict_interval(X)


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9"])
def test_predict_interval_rejects_an_invalid_coverage(model, coverage):
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval([[0, 0, 0]], coverage)


@pytest.mark.parametrize("row_count", [60, 300, 2000])
@pytest.mark.parametrize("sigma", [0.1, 1, 2])
def test_extrapolation_factor_is_near_one_for_wide_skewed_data(row_count, sigma):
    X = np.random.default_rng(1).lognormal(0, sigma, (row_count + 1000, 150))
    z = (X - X[:row_count].mean(0)) / X[:row_count].std(0)
    factor = compute_extrapolation_factor(z[row_count:], compute_ranges(z[:row_count]))
    assert np.mean(factor > 1) < 0.03


def test_drift_ignores_later_rows_of_negligible_weight():
    rows = EncodedFeatures(np.zeros((100, 1)), np.empty((100, 0), np.int64))
    held_out = Residuals(rows, np.ones(100), np.zeros(100))
    later = Residuals(rows, np.repeat([9.0, 2], 50), np.zeros(100), np.repeat([1e-9, 2], 50))
    calibration = IntervalCalibration.fit(held_out, np.zeros((2, 1)), 0, later)
    np.testing.assert_allclose(calibration.forest.value, 2, rtol=1e-6)


@pytest.mark.parametrize("row_count, maximum", [(12, None), (36, "0.8461")])
def test_too_few_rows_error_names_the_time_order(row_count, maximum, tmp_path):
    X, y = (values[:row_count] for values in make_drifting_data())
    make_regressor().fit(X, y).save(tmp_path / "model.tango")
    with pytest.raises(ValueError, match="infer_time_order=False.*--random-split") as error:
        load_model(tmp_path / "model.tango").predict_interval(X)
    assert (f"at most {maximum}." if maximum else "Fit on more rows. ") in str(error.value)
