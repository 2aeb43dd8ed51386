"""Small methods from outside the package, some of which fail or block on purpose."""

import os
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from optuna.distributions import FloatDistribution

from tango_nb.methods.base import Classifier
from tango_nb.training.fit_data import FittedBase
from tango_nb.training.search import Setting
from tango_nb.utils.errors import DivergenceError, UnavailableError

TRIAL_COUNT = 6


@dataclass
class CentroidModel:
    centroids: np.ndarray
    inverse_temperature: float
    facts: dict = field(default_factory=dict)
    curve: dict = field(default_factory=dict)

    def predict(self, rows):
        distances = ((rows.numbers[:, None] - self.centroids) ** 2).mean(axis=2)
        distances -= distances.min(axis=1, keepdims=True)
        weights = np.exp(-self.inverse_temperature * distances)
        return weights / weights.sum(axis=1, keepdims=True)


class NoisyCentroidMethod(Classifier):
    "Class centroids plus noise, so that scores depend on each trial's hyperparameters and seed."

    def space(self, task):
        return {"inverse_temperature": Setting(1.0, FloatDistribution(0.1, 10, log=True))}

    def _get_trial_count(self, budget):
        return TRIAL_COUNT

    def train(self, fit_data, params, seed):
        X, y = fit_data.train.numbers, fit_data.y_train
        centroids = np.stack([X[y == label].mean(axis=0) for label in range(fit_data.n_classes)])
        noise = np.random.default_rng(seed).normal(size=centroids.shape)
        return CentroidModel(centroids + noise, params["inverse_temperature"])


class LoggingMethod(NoisyCentroidMethod):
    "Logs each trial to `trials.log`, and blocks in trial N while the file `block-N` exists."

    def train(self, fit_data, params, seed):
        with open("trials.log", "a") as log:
            log.write(f"{os.getpid()} {os.getppid()} {os.environ.get('OMP_NUM_THREADS')}\n")
        block_path = Path(f"block-{len(Path('trials.log').read_text().splitlines())}")
        while block_path.exists():
            time.sleep(0.05)
        return super().train(fit_data, params, seed)


class LoggingDependentMethod(NoisyCentroidMethod):
    builds_on = "toy_methods:LoggingMethod"

    def _fit_base(self, fit_data, base):
        return FittedBase(base.model_, base.params_)

    def train(self, fit_data, params, seed):
        return CentroidModel(fit_data.base.model.centroids, params["inverse_temperature"])


class DivergingMethod(NoisyCentroidMethod):
    def train(self, fit_data, params, seed):
        if params["inverse_temperature"] == 1.0:  # the first trial
            raise DivergenceError("The loss is NaN.")
        return super().train(fit_data, params, seed)


class SigkillMethod(NoisyCentroidMethod):
    "Kills its own process on datasets with three classes, as the out-of-memory killer would."

    def train(self, fit_data, params, seed):
        if fit_data.n_classes == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().train(fit_data, params, seed)


class SigkillDependentMethod(NoisyCentroidMethod):
    builds_on = "toy_methods:SigkillMethod"


class OutOfMemoryMethod(NoisyCentroidMethod):
    def train(self, fit_data, params, seed):
        return np.empty(2**60, dtype=np.uint8)


class UnavailableMethod(NoisyCentroidMethod):
    def train(self, fit_data, params, seed):
        raise UnavailableError("=Needs the toy extra. Run: pip install toy")
