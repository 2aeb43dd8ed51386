"""Which rows `evaluate_split` passes to `fit`, and how predictions are scored."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics

from tango_nb import BaggedXGBoostRegressor, XGBoostClassifier, XGBoostRegressor
from tango_nb.evaluation.baseline import compute_test_metrics, predict_baseline
from tango_nb.evaluation.evaluate import Predictions, Split, compute_scores, evaluate_split
from tango_nb.training.metrics import METRICS

X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=90)}, index=range(500, 590))
SPLIT = Split(train=np.arange(60), validation=np.arange(60, 75), test=np.arange(75, 90))
ARGUMENTS = {"max_epochs": 3, "device": "cpu"}


class RecordingRegressor(XGBoostRegressor):
    def fit(self, X, y, X_val, y_val, **options):
        super().fit(X, y, X_val, y_val, **options)
        self.received_ = {"X": X, "y": y, "X_val": X_val, "y_val": y_val} | options
        return self


@pytest.mark.parametrize("transductive", [False, True])
def test_evaluate_split_passes_test_features_only_if_transductive(transductive):
    estimator = RecordingRegressor(**ARGUMENTS)
    evaluate_split(estimator, X, X.x, SPLIT, transductive=transductive)
    rows = {name: list(v.index) for name, v in estimator.received_.items() if v is not None}
    expected = dict.fromkeys(["X", "y"], list(range(500, 560)))
    expected |= dict.fromkeys(["X_val", "y_val"], list(range(560, 575)))
    if transductive:
        expected["X_unlabelled"] = list(range(575, 590))
    assert rows == expected


def test_evaluate_split_validates_a_cross_fitting_method_out_of_fold():
    evaluation = evaluate_split(BaggedXGBoostRegressor(**ARGUMENTS), X, X.x, SPLIT)
    assert len(evaluation.estimator.out_of_fold_) == 75
    assert_array_equal(evaluation.predictions.validation, evaluation.estimator.out_of_fold_[60:])


def test_a_class_absent_from_training_has_zero_probability():
    y = np.where(X.x > 0, "b", "c")
    y[-1] = "a"  # sorts before the training classes
    split = Split(SPLIT.train, SPLIT.test)
    evaluation = evaluate_split(XGBoostClassifier(**ARGUMENTS), X, y, split)
    estimator, X_test, y_test = evaluation.estimator, X.iloc[split.test], y[split.test]
    probabilities = np.column_stack([np.zeros(15), estimator.predict_proba(X_test)])
    labels = estimator.predict(X_test)
    expected = {
        "log loss": metrics.log_loss(y_test, probabilities),
        "AUC": metrics.roc_auc_score(y_test, probabilities, multi_class="ovr"),
        "accuracy": metrics.accuracy_score(y_test, labels),
        "macro-F1": metrics.f1_score(y_test, labels, average="macro"),
    }
    assert compute_test_metrics(evaluation.predictions) == pytest.approx(expected)
    assert_array_equal(
        predict_baseline(y, split, "classification").y_test, evaluation.predictions.y_test
    )


def test_compute_scores_rejects_non_finite_predictions():
    predictions = Predictions(None, np.array([np.nan]), None, np.array([1.0]))
    with pytest.raises(ArithmeticError, match="test rows are not finite"):
        compute_scores(predictions, METRICS["rmse"])


def test_predictions_without_validation_rows_round_trip(tmp_path):
    Predictions(None, np.array([1.0]), None, np.array([4.0])).save(tmp_path / "p.npz")
    scores = compute_scores(Predictions.load(tmp_path / "p.npz"), METRICS["rmse"])
    assert scores == {"test": 3, "test_loss": 9}
