"""Plain scikit-learn estimators as methods."""

import numpy as np
import pytest
from factories import make_dataset
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline

from tango_nb.methods.adapter import MAX_ONE_HOT_WIDTH, wrap_estimator


def test_adapter_one_hot_encodes_categories():
    X, _ = make_dataset()
    y = 100 + 2 * X["a"] + 5 * (X["size"] == "M")  # M is the middle category code
    np.testing.assert_allclose(
        wrap_estimator(LinearRegression()).fit(X, y).predict(X), y, atol=1e-4
    )


def test_adapter_accepts_only_continuous_columns():
    X, _ = make_dataset()
    X = X[["a", "b"]]
    assert wrap_estimator(LinearRegression()).fit(X, X["a"]).score(X, X["a"]) == pytest.approx(1)


def test_adapter_limits_the_one_hot_width():
    X = np.array([[f"city {index % 50}"] for index in range(500)])
    model = wrap_estimator(LinearRegression()).fit(X, np.arange(500.0))
    assert model.model_.pipeline[-1].n_features_in_ == MAX_ONE_HOT_WIDTH


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_adapter_gives_a_class_without_training_rows_zero_probability(estimator):
    X, y = make_dataset()
    model = wrap_estimator(estimator).fit(X, y, X[:3], ["maybe", "no", "yes"])
    probabilities = model.predict_proba(X)
    assert list(model.classes_) == ["maybe", "no", "yes"] and not probabilities[:, 0].any()
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert model.score(X, y) > 0.9


def test_adapter_seeds_nested_estimators_without_modifying_them():
    X, y = make_dataset()
    forest = RandomForestClassifier(n_estimators=3)
    first, repeated, other = (
        wrap_estimator(make_pipeline(forest), random_state=seed).fit(X, y, X, y).predict_proba(X)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)
    assert forest.random_state is None and not hasattr(forest, "estimators_")


def test_wrap_estimator_rejects_a_clusterer():
    with pytest.raises(ValueError, match="classifier or a regressor, got KMeans"):
        wrap_estimator(KMeans())
