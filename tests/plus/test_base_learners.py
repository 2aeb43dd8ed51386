"""A fourth learner in the stack."""

from dataclasses import dataclass

import numpy as np
import torch
from factories import make_dataset, make_estimator

from tango_nb import TangoRegressor, load_model
from tango_nb.plus import ensemble, training
from tango_nb.plus.base_learner import BaseLearner, fit_each_fold, get_regression_data
from tango_nb.training.search_space import Setting


@dataclass
class LeastSquaresLearner(BaseLearner):
    space = {}
    switches = ("least_squares",)

    coef: torch.Tensor

    @classmethod
    def cross_fit(cls, fit_data, feature_map, params):
        def fit(data):
            X, y = get_regression_data(data)
            return cls(feature_map.normalize_features(X).double().pinverse(1e-6) @ y.double())

        return fit(fit_data), fit_each_fold(fit_data, feature_map, fit)[1]

    def predict_logits(self, batch, features):
        return (features.double() @ self.coef)[None]

    def serialize(self):
        return {}, {"least_squares/coef": self.coef}

    @classmethod
    def deserialize(cls, header, tensors, feature_map):
        return cls(tensors["least_squares/coef"]) if "least_squares/coef" in tensors else None


def test_fourth_learner_is_stacked_and_saved(monkeypatch, request, tmp_path):
    ensemble.LEARNER_TYPES.append(LeastSquaresLearner)
    request.addfinalizer(ensemble.LEARNER_TYPES.pop)
    monkeypatch.setitem(training.PLUS_SPACE, "least_squares", Setting(True))  # built at import
    X, _ = make_dataset()
    model = make_estimator("plus", TangoRegressor, 1, {"feature_nodes": False})
    model.fit(X, X["a"] - X["b"])
    assert isinstance(model.model_.learners[3], LeastSquaresLearner)
    assert model.model_.stacking_weights.argmax() == 3  # the target is linear
    model.save(tmp_path / "model.tango")
    assert np.array_equal(load_model(tmp_path / "model.tango").predict(X), model.predict(X))
