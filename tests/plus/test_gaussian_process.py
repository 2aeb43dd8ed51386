"""The Gaussian process against scikit-learn, its inducing points and its float32 stability."""

import numpy as np
import pytest
import torch
from learner_factories import fit_learner, make_fit_data
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern

from tango_nb.data.feature_batch import FeatureBatch
from tango_nb.plus.feature_maps import FeatureMap
from tango_nb.plus.gaussian_process import GaussianProcessLearner, PartitionedGaussianProcess
from tango_nb.plus.inducing_points import group_neighbors
from tango_nb.plus.kernel import Kernel
from tango_nb.utils.seeding import fork_seeded_rng


@pytest.fixture(autouse=True)
def seed_rng():
    with fork_seeded_rng(0, torch.device("cpu")):
        yield


def make_batch(x_num):
    return FeatureBatch(x_num, torch.empty(len(x_num), 0).long())


@pytest.mark.parametrize("exponent, reference", [(1, Matern(nu=0.5)), (2, RBF(0.5**0.5))])
def test_weighted_exponential_process_matches_sklearn(exponent, reference):
    X, queries = map(make_batch, torch.randn(2, 50, 3))
    y, weights = X.x_num[:, :1].sin(), torch.rand(50) + 0.5
    feature_map, exponential_only = FeatureMap.fit(X, []), torch.tensor([1.0, 0.0])
    kernel = Kernel(feature_map, torch.randn(3, 3), torch.zeros(5), exponential_only, exponent)
    mean = np.average(y[:, 0], weights=weights)
    model = GaussianProcessRegressor(0.7 * reference, alpha=0.2 / weights.numpy(), optimizer=None)
    model.fit(kernel.scale_inputs(X).numpy(), y.numpy() - mean)
    expected = model.predict(kernel.scale_inputs(queries).numpy()) + mean
    process = PartitionedGaussianProcess.fit(kernel, X, y, weights, store_training_rows=True)
    actual = process.predict(queries, feature_map.normalize_features(queries))[:, 0]
    np.testing.assert_allclose(actual, expected, atol=2e-3)  # DISTANCE_EPSILON shifts the diagonal


def test_neighbor_groups_are_disjoint_triples():
    points = torch.randn(100, 2)
    groups = group_neighbors(torch.cdist(points, points).argsort()[:, :24], torch.randperm(100))
    assert groups.shape[1] == 3 and len(groups.unique()) == groups.numel() > 90


def test_inducing_points_approximate_the_exact_process_without_its_rows():
    X, queries = map(make_batch, torch.randn(2, 300, 2))
    y = X.x_num.prod(1, keepdim=True).sin() + torch.randn(300, 1) / 5
    kernel = Kernel.initialize(FeatureMap.fit(X, []), torch.ones(2))
    approximate, exact = (
        PartitionedGaussianProcess.fit(kernel, X, y, torch.ones(300), store_training_rows)
        for store_training_rows in (False, True)
    )
    assert len(approximate.points) <= 100 and len(exact.points) == 300
    assert (approximate.points[:, None] - exact.points).norm(dim=2).min() > 1e-4
    features = kernel.feature_map.normalize_features(queries)
    expected = exact.predict(queries, features)
    assert (approximate.predict(queries, features) - expected).std() < 0.15 * expected.std()


@pytest.mark.parametrize("row_count", [3, 7, 50, 200])
def test_quantiles_hold_no_row_value(row_count):
    X = make_batch(torch.randn(row_count, 1))
    quantiles = FeatureMap.fit(X, []).quantiles
    assert len(quantiles.unique()) <= row_count // 3 and not torch.isin(quantiles, X.x_num).any()


def test_process_fits_noiseless_duplicates_in_float32():
    x = np.random.default_rng(0).integers(0, 2, (600, 2)).astype(float)
    y = x[:, 0] * x[:, 1]
    learner, batch, features = fit_learner(GaussianProcessLearner, make_fit_data(x, y))
    np.testing.assert_allclose(learner.predict_logits(batch, features)[0, :, 0], y, atol=0.01)


def test_process_follows_the_heavily_weighted_rows():
    x = np.random.default_rng(0).normal(size=(60, 1)).repeat(2, 0)
    signs = np.tile([1.0, -1.0], 60)
    fit_data = make_fit_data(x, signs * x[:, 0], sample_weight=1 + 0.8 * signs)
    learner, batch, features = fit_learner(GaussianProcessLearner, fit_data)
    np.testing.assert_allclose(learner.predict_logits(batch, features)[0], 0.8 * x, atol=0.15)
