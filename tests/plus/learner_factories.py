"""Fit one base learner on numeric arrays, without an estimator."""

import numpy as np

from tango_nb.data.preprocessing import EncodedFeatures
from tango_nb.plus.feature_maps import FeatureMap
from tango_nb.training.fit_data import Budget, FitData
from tango_nb.training.tensors import get_tensors


def make_fit_data(x, y, n_classes=0, **fields):
    rows = EncodedFeatures(x, np.empty((len(x), 0), np.int64))
    task, metric = ("classification", "log_loss") if n_classes else ("regression", "rmse")
    budget = Budget("test", trials=1, patience=1, max_epochs=1)
    fields |= {"device": "cpu", "folds": np.arange(len(x)) // 2 % 2}
    return FitData(task, n_classes, metric, rows, y, rows[:0], y[:0], [], budget, **fields)


def fit_learner(learner_type, fit_data, **params):
    "Return the final learner, the training rows and their normalized features."
    batch = get_tensors(fit_data).train
    feature_map = FeatureMap.fit(batch, [])
    defaults = {name: setting.default for name, setting in learner_type.space.items()}
    params = defaults | dict.fromkeys(learner_type.switches, True) | params
    learner, _ = learner_type.cross_fit(fit_data, feature_map, params)
    return learner, batch, feature_map.normalize_features(batch)
