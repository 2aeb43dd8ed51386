"""A seeded fit does not depend on concurrent fits or on torch's default dtype."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from factories import make_dataset, make_estimator
from sklearn.base import clone

from tango_nb import TangoClassifier, TangoRegressor, load_model

from torch_geometric.nn import SAGEConv

VARIANTS = ["SF", "SE", "DF", "DE", "plus"]


def fit_and_predict(estimator):
    X, y = make_dataset()
    model = clone(estimator).fit(X, y if isinstance(estimator, TangoClassifier) else X["a"] ** 2)
    return getattr(model, "predict_proba", model.predict)(X)


def test_fits_in_threads_match_sequential_fits():
    estimators = [make_estimator(name, random_state=seed) for seed, name in enumerate(VARIANTS)]
    estimators += [
        make_estimator("plus", TangoRegressor),
        make_estimator(params={"conv": SAGEConv}),
    ]
    expected = list(map(fit_and_predict, estimators))
    state = torch.get_rng_state()
    with ThreadPoolExecutor(len(estimators)) as pool:
        np.testing.assert_equal(list(pool.map(fit_and_predict, estimators)), expected)
    assert torch.get_rng_state().equal(state)


@pytest.fixture
def restore_default_dtype():
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("estimator_class", [TangoClassifier, TangoRegressor])
@pytest.mark.parametrize("variant", VARIANTS)
def test_fit_ignores_the_default_dtype(variant, estimator_class, dtype, restore_default_dtype):
    estimator = make_estimator(variant, estimator_class)
    expected = fit_and_predict(estimator)
    torch.set_default_dtype(dtype)
    np.testing.assert_equal(fit_and_predict(estimator), expected)
    assert torch.get_default_dtype() == dtype


@pytest.mark.parametrize("variant", ["SF", "DE", "plus"])
def test_load_model_ignores_the_default_dtype(variant, tmp_path, restore_default_dtype):
    X, y = make_dataset()
    model = make_estimator(variant).fit(X, y)
    expected = model.predict_proba(X)
    torch.set_default_dtype(torch.float64)
    model.save(tmp_path / "model.tango")
    actual = load_model(tmp_path / "model.tango").predict_proba(X)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
