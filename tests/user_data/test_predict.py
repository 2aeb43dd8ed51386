"""Fitting on a parsed file, and predicting another."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tango_nb.methods.trees import XGBoostRegressor
from tango_nb.user_data.dataset import make_user_dataset
from tango_nb.user_data.folds import make_holdout_split
from tango_nb.user_data.predict import fit_dataset, predict_frame
from tango_nb.user_data.scoring import score_holdout

pytestmark = [pytest.mark.frames, pytest.mark.filterwarnings("ignore:Ignoring")]


def fit_regressor(dataset):
    estimator = XGBoostRegressor(device="cpu")
    report = score_holdout(estimator, dataset, make_holdout_split(dataset, seed=0))
    fit_dataset(estimator, dataset)
    return estimator, report


def test_fitted_model_keeps_explicit_formats():
    frame = pd.DataFrame({"day": ["03/04/2024", "05/04/2023"] * 20, "n": ["1,234", "950"] * 20})
    frame["y"] = np.arange(40) % 2 * 1000 + np.arange(40)
    for options, message in [({"decimal": "."}, "`dayfirst="), ({"dayfirst": True}, "`decimal=")]:
        with pytest.raises(ValueError, match=message):
            make_user_dataset(frame, "y", **options)
    dataset = make_user_dataset(frame, "y", decimal=",", dayfirst=True)
    assert dataset.X.iloc[0].tolist() == [pd.Timestamp("2024-04-03"), 1.234]
    estimator, report = fit_regressor(dataset)
    assert report.model.score["RMSE"] < report.baseline.score["RMSE"] / 5
    assert_allclose(
        predict_frame(estimator, frame[:2]).prediction, estimator.predict(dataset.X[:2])
    )


def test_fit_dataset_accepts_percentages():
    frame = pd.DataFrame({"rate": [f"{i}%" for i in range(90)], "y": np.arange(90) * 1.5})
    estimator, report = fit_regressor(make_user_dataset(frame, "y"))
    assert report.model.score["RMSE"] < report.baseline.score["RMSE"] / 5
    predicted = predict_frame(estimator, pd.DataFrame({"rate": ["20%", "60%"]})).prediction
    assert_allclose(predicted, [30, 90], atol=10)


def test_predict_frame_follows_new_format_without_changing_estimator():
    frame = pd.DataFrame({"x": np.arange(90) + 0.5, "y": np.arange(90) * 1.5})
    estimator, _ = fit_regressor(make_user_dataset(frame, "y"))
    stored = estimator.preprocessor_.serialize()
    with pytest.warns(UserWarning, match="decimal separator is ','"):
        predicted = predict_frame(estimator, pd.DataFrame({"x": ["20,5"]})).prediction
    assert_allclose(predicted, estimator.predict(frame[20:21]))
    assert estimator.preprocessor_.serialize() == stored


def test_predict_frame_matches_names_for_model_fitted_on_array():
    X = np.random.default_rng(0).normal(size=(60, 3))
    estimator = XGBoostRegressor(kinds={"x1": "ignored"}, device="cpu").fit(X, X[:, 0] - X[:, 2])
    frame = pd.DataFrame({"x2": X[:, 2], "x0": X[:, 0]})
    assert_allclose(predict_frame(estimator, frame).prediction, estimator.predict(X))
