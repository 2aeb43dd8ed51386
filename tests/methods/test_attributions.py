"""Shapley values, feature importances and the figure of `explain`."""

from itertools import combinations
from math import comb
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from factories import make_dataset, make_estimator
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel

from tango_nb import TangoRegressor, load_model
from tango_nb.data.column_quantiles import ColumnLayout, compute_column_quantiles
from tango_nb.data.preprocessing import EncodedFeatures, Preprocessor
from tango_nb.methods import shapley
from tango_nb.methods.attributions import describe_importances

pytestmark = pytest.mark.frames
COMPATIBILITY_DIRECTORY = Path(__file__).parents[1] / "compatibility"


def make_explainer(predict, column_count):
    "Return an explainer of `predict(numbers)` for columns that are uniform on [-1, 1]."
    layout = ColumnLayout(column_count, np.arange(column_count), np.arange(0))
    quantiles = make_rows(np.tile(np.linspace(-1, 1, 128)[:, None], column_count))
    return shapley.ShapleyExplainer(lambda rows: predict(rows.numbers)[:, None], layout, quantiles)


def make_rows(numbers):
    return EncodedFeatures(numbers, np.empty((len(numbers), 0), np.int64))


def compute_exact_values(predict, x, background):
    "Evaluate the definition of the Shapley value, which sums over all subsets of columns."
    columns = np.arange(len(x))

    def compute_payoff(subset):
        return predict(np.where(np.isin(columns, subset), x, background)).mean()

    return [
        sum(
            (compute_payoff([*subset, j]) - compute_payoff(subset))
            / (len(x) * comb(len(x) - 1, size))
            for size in range(len(x))
            for subset in combinations(np.delete(columns, j), size)
        )
        for j in columns
    ]


@pytest.mark.parametrize(
    ("predict", "tolerance"),
    [
        (lambda x: np.exp(x[:, 0]) * x[:, 1] + x[:, 1] * x[:, 2] ** 2 + x[:, 3], 1e-12),
        (lambda x: np.tanh(x[:, :4].sum(1)) + x[:, :3].prod(1), 0.06),
    ],
    ids=["pairwise", "higher_order"],
)
def test_explainer_matches_exact_shapley_values(predict, tolerance, monkeypatch):
    monkeypatch.setattr(shapley, "CHUNK_CELL_COUNT", 500)
    monkeypatch.setattr(shapley, "CHUNK_STEP_COUNT", 500)
    explainer = make_explainer(predict, 5)
    X = np.random.default_rng(0).uniform(-1, 1, (5, 5))
    background = explainer.sample_background().numbers
    expected = [compute_exact_values(predict, x, background) for x in X]
    actual = explainer.compute_values(make_rows(X), np.zeros(5, int))
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    assert not actual[:, 4].any()


def test_explainer_evaluates_a_wide_row_in_linear_work():
    row_counts = []

    def predict(x):
        row_counts.append(len(x))
        return 3 * x[:, 7] - x[:, 200]

    explainer = make_explainer(predict, 300)
    values = explainer.compute_values(make_rows(np.ones((1, 300))), np.zeros(1, int))[0]
    assert sum(row_counts) <= 16 * 301
    np.testing.assert_allclose(values[[7, 200]], [3, -1], atol=0.03)
    importances = explainer.compute_importances()
    np.testing.assert_allclose(importances[[7, 200]], [0.75, 0.25], atol=0.05)


@pytest.mark.parametrize("row_count", [3, 10, 200, 1000])
def test_column_quantiles_contain_no_training_value(row_count):
    X = np.random.default_rng(0).normal(size=(row_count, 3))
    preprocessor = Preprocessor().fit(X)
    rows = preprocessor.transform(X)
    quantiles = compute_column_quantiles(rows, preprocessor)
    assert 0 < len(quantiles) <= row_count // 3
    assert not np.isin(quantiles.numbers, rows.numbers).any()
    assert (np.diff(quantiles.numbers, axis=0) > 0).all()


@pytest.mark.parametrize("row_count, missing_count", [(100, 0), (101, 0), (99, 4), (190, 11)])
def test_column_quantiles_equal_those_of_the_feature_map(row_count, missing_count):
    "Means of overlapping groups could be subtracted to recover single values."
    from tango_nb.plus.feature_maps import _compute_quantiles

    X = np.random.default_rng(0).normal(size=(row_count, 1))
    X[:missing_count] = np.nan
    preprocessor = Preprocessor().fit(X)
    rows = preprocessor.transform(X)
    actual = compute_column_quantiles(rows, preprocessor).numbers[:, 0]
    differences = np.abs(actual[:, None] - _compute_quantiles(rows.numbers)[0, 0])
    assert differences.min(axis=0).max() < 1e-6


@pytest.fixture(scope="module")
def regression():
    "Return a fitted regressor, its rows, and each column's true additive effect."
    rng = np.random.default_rng(0)
    days = rng.integers(1000, size=400)
    X = pd.DataFrame(
        {
            "id": [f"row-{i}" for i in range(400)],
            "plan": rng.choice(["basic", "full"], 400),
            "noise": rng.normal(size=400),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "income": np.where(rng.random(400) < 0.3, np.nan, rng.normal(size=400)),
        }
    ).set_axis(range(800, 0, -2))
    effects = pd.DataFrame(
        {
            "plan": 8.0 * (X["plan"] == "full"),
            "joined": days / 200,
            "income": 5 * X["income"].isna(),
        }
    )
    model = TangoRegressor(max_epochs=10, params={"n_trees": 20}, kinds={"id": "ignored"})
    return model.fit(X, effects.sum(axis=1)), X, effects - effects.mean()


def test_attributions_recover_the_generating_effects(regression):
    model, X, effects = regression
    attributions = model.compute_attributions(X[:8])
    assert attributions.index.equals(X.index[:8]) and list(attributions) == list(X)
    expected = effects[:8].assign(id=0, noise=0)[X.columns]
    np.testing.assert_allclose(attributions, expected, atol=0.5)
    assert not attributions["id"].any()
    total = attributions.sum(axis=1) + model.base_value_
    np.testing.assert_allclose(total, model.predict(X[:8]), atol=1e-3)


def test_attributions_do_not_depend_on_other_rows_or_column_order(regression):
    model, X, _ = regression
    expected = model.compute_attributions(X[:3]).iloc[[2]]
    for row in X.iloc[[2], :0:-1], X.iloc[2]:  # the first lacks the ignored column
        pd.testing.assert_frame_equal(model.compute_attributions(row), expected, atol=1e-4)
    assert model.compute_attributions(X[:0]).shape == (0, 5)


def test_feature_importances_rank_the_generating_effects(regression):
    model, X, _ = regression
    ranked = X.columns[np.argsort(-model.feature_importances_)]
    assert list(ranked) == ["plan", "income", "joined", "noise", "id"]
    assert model.feature_importances_.sum() == pytest.approx(1)
    selector = SelectFromModel(model, threshold=0.05, prefit=True)
    assert list(X.columns[selector.get_support()]) == ["plan", "joined", "income"]
    assert describe_importances(model, 1).startswith("Most important columns: 'plan' 5")


def test_feature_importances_follow_a_refit():
    X = np.random.default_rng(0).normal(size=(90, 2))
    model = TangoRegressor(max_epochs=1, params={"n_trees": 6})
    with pytest.raises(NotFittedError):
        model.feature_importances_  # noqa: B018
    assert [model.fit(X, X[:, j]).feature_importances_.argmax() for j in (0, 1)] == [0, 1]


@pytest.mark.parametrize("variant", ["plus", "SF", "DE"])
def test_loaded_model_gives_the_same_explanations(variant, tmp_path):
    X, y = make_dataset()
    model = make_estimator(variant).fit(X, y)
    model.save(tmp_path / "model.tango")
    loaded = load_model(tmp_path / "model.tango")
    attributions = loaded.compute_attributions(X[:2])
    pd.testing.assert_frame_equal(attributions, model.compute_attributions(X[:2]), atol=1e-6)
    np.testing.assert_allclose(loaded.feature_importances_, model.feature_importances_, atol=1e-5)
    total = attributions.sum(axis=1) + loaded.base_value_[1]
    np.testing.assert_allclose(total, model.predict_proba(X[:2])[:, 1], atol=1e-5)
    ax = loaded.explain(X.iloc[0])
    plt.close(ax.figure)
    assert f"color = {X['color'][0]}" in [text.get_text() for text in ax.texts]


def test_attributions_of_a_file_without_quantiles_sum_to_the_prediction():
    X = pd.read_csv(COMPATIBILITY_DIRECTORY / "format_1/rows.csv")[:2]
    model = load_model(COMPATIBILITY_DIRECTORY / "format_1/SE-gcn.tango")
    assert model.column_quantiles_ is None
    total = model.compute_attributions(X).sum(axis=1) + np.ravel(model.base_value_)[-1]
    expected = getattr(model, "predict_proba", model.predict)(X).reshape(2, -1)[:, -1]
    np.testing.assert_allclose(total, expected, atol=1e-4)


def test_multiclass_attributions_explain_the_predicted_or_given_class():
    X = np.random.default_rng(0).normal(size=(120, 2))
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    model = make_estimator("plus").fit(X, y)
    rows = np.array([[-2.0, 0], [2, 0]])
    by_class = np.stack([model.compute_attributions(rows, label) for label in "abc"], 2)
    total = by_class.sum(1) + model.base_value_
    np.testing.assert_allclose(total, model.predict_proba(rows), atol=1e-5)
    np.testing.assert_allclose(model.compute_attributions(rows), by_class[[0, 1], :, [0, 2]])
    with pytest.raises(ValueError, match=r"class_label must be None or one of \['a', 'b', 'c'\]"):
        model.compute_attributions(rows, "d")


def test_explain_draws_the_largest_contributions_with_original_values():
    X = pd.DataFrame(np.random.default_rng(0).normal(50, 10, (150, 16)).round(1)).add_prefix("x")
    model = TangoRegressor(max_epochs=2, params={"n_trees": 6}).fit(X, X["x15"])
    row = X.iloc[[0]].assign(x15=71.5)
    ax = model.explain(row)
    plt.close(ax.figure)
    labels = [text.get_text() for text in ax.texts if text.get_text().startswith(("x", "5 "))]
    assert labels[0] == "x15 = 71.5" and labels[-1] == "5 other columns"
    total = sum(bar.get_width() for bar in ax.patches) + model.base_value_
    assert total == pytest.approx(model.predict(row)[0], abs=1e-3)
