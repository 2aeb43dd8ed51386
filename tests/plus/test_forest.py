"""The forest against scikit-learn, its leaf sizes and its sample weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from learner_factories import fit_learner, make_fit_data

from tango_nb.plus import forest as forest_module
from tango_nb.plus.forest import ForestLearner, TensorForest, fit_extra_trees
from tango_nb.utils.seeding import fork_seeded_rng


@pytest.fixture(autouse=True)
def seed_rng():
    with fork_seeded_rng(0, torch.device("cpu")):
        yield


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_tensor_forest_matches_sklearn(n_outputs):
    features, queries = torch.randn(2, 300, 5)
    targets = (features[:, :n_outputs] * features[:, -1:]).sin()
    trees = fit_extra_trees(features, targets, n_trees=7)
    forest = TensorForest.from_sklearn(trees, shrinkage=0)
    expected_leaves = [tree.apply(queries) for tree in trees]
    np.testing.assert_array_equal((forest.apply(queries) - forest.roots).T, expected_leaves)
    expected = np.mean([tree.predict(queries) for tree in trees], 0)
    np.testing.assert_allclose(forest.predict(queries).squeeze(1), expected, atol=1e-6)


def test_each_tree_draws_its_own_rows_above_the_limit(monkeypatch):
    monkeypatch.setattr(forest_module, "MAX_TREE_ROW_COUNT", 50)
    features = torch.randn(200, 1)
    weights = np.where(features[:, 0] > 0, 1.0, 1e-6)
    trees = fit_extra_trees(features, features.sign(), n_trees=4, sample_weight=weights)
    assert [tree.tree_.n_node_samples[0] for tree in trees] == [50] * 4
    root_values = {tree.tree_.value[0].item() for tree in trees}
    assert len(root_values) > 1 and min(root_values) > 0.99


@pytest.mark.parametrize("store_training_rows, expected", [(False, 3), (True, 1)])
def test_smallest_leaf_follows_store_training_rows(store_training_rows, expected):
    x = np.random.default_rng(0).normal(size=(100, 3))
    fit_data = make_fit_data(x, x[:, 0], store_training_rows=store_training_rows)
    learner, _, features = fit_learner(ForestLearner, fit_data, n_trees=10)
    assert learner.forest.apply(features).unique(return_counts=True)[1].min() == expected


def test_forest_predicts_the_weighted_class_frequency():
    y = np.arange(40) % 2
    fit_data = make_fit_data(np.zeros((40, 1)), y, n_classes=2)
    fit_data = replace(fit_data, sample_weight=np.where(y, 1.6, 0.4))
    learner, batch, features = fit_learner(ForestLearner, fit_data, n_trees=2)
    probabilities = learner.predict_logits(batch, features).softmax(2)
    np.testing.assert_allclose(probabilities[0, 0], [0.2, 0.8], atol=0.01)


def test_forest_without_out_of_fold_skill_does_not_memorize():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(200, 10)), rng.normal(size=200)

    def compute_training_r2(y):
        learner, _, features = fit_learner(ForestLearner, make_fit_data(x, y), n_trees=20)
        return 1 - np.var(y - learner.forest.predict(features)[:, 0].numpy()) / np.var(y)

    assert compute_training_r2(noise) < 0.25 and compute_training_r2(x[:, 0] + noise / 2) > 0.8
