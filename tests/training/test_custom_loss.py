"""`params["loss"]` takes a function."""

import numpy as np
import pytest
from factories import make_dataset, make_estimator
from torch import nn

from tango_nb import TangoRegressor, load_model


def fit_regressor(loss):
    X, _ = make_dataset()
    return make_estimator("SF", TangoRegressor, params={"loss": loss, "loss_gnn": loss}).fit(
        X, X["a"] ** 3
    )


def test_custom_loss_trains_like_the_named_loss_and_is_saved(tmp_path):
    X, _ = make_dataset()
    model = fit_regressor(nn.HuberLoss())
    expected = fit_regressor("smooth_l1").predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)
    assert abs(fit_regressor("mse").predict(X) - expected).max() > 1e-2
    model.save(tmp_path / "model.tango")
    np.testing.assert_allclose(load_model(tmp_path / "model.tango").predict(X), expected, atol=1e-4)


def test_loss_class_is_rejected():
    with pytest.raises(ValueError, match="got the class HuberLoss"):
        fit_regressor(nn.HuberLoss)
