"""Gradient clipping, the plateau schedule, early stopping and weight averaging."""

from math import inf, nan

import numpy as np
import pytest
import torch
from torch import nn

from tango_nb.training.fit_data import Budget
from tango_nb.training.loop import ParamGroup, train_model
from tango_nb.utils.errors import DivergenceError

LR = 0.1


class ScriptedModule:
    "Has one weight per parameter group, and a given gradient and validation loss for each epoch."

    capture_key = None

    def __init__(self, validation_losses, gradients=None):
        self.network = nn.ParameterList([torch.zeros(1), torch.zeros(1)])
        self.network.register_buffer("step_count", torch.tensor(0))
        self.validation_losses = validation_losses
        self.gradients = gradients or [[0.25, 0.25]] * len(validation_losses)
        self.train_weights = []  # before each epoch's step
        self.validation_weights = []

    def get_weights(self):
        return torch.cat(list(self.network)).tolist()

    def sample_batches(self, epoch):
        self.epoch = epoch
        return [torch.arange(1)]

    def forward_train(self, batch):
        self.network.step_count += 1
        self.train_weights.append(self.get_weights())
        return torch.cat(list(self.network)) @ torch.tensor(self.gradients[self.epoch]), batch

    def forward_validation(self):
        self.validation_weights.append(self.get_weights())
        return torch.tensor(float(self.validation_losses[self.epoch])), None


def train_scripted(module, patience=100, **options):
    groups = [ParamGroup([weight], LR, 0) for weight in module.network]
    budget = Budget("test", 1, patience, len(module.validation_losses))
    return train_model(module, groups, lambda outputs, _: outputs, budget, **options)


def get_step_sizes(module):
    "With a constant gradient, each step of Adam moves a weight by the learning rate."
    return -np.diff([[0, 0], *module.validation_weights], axis=0)


def test_train_model_clips_the_joint_gradient_norm():
    module = ScriptedModule([3, 2, 1], gradients=[[30.0, 40.0], [0.3, -0.1], [-8.0, 6.0]])
    train_scripted(module)
    expected = torch.zeros(2)
    adam = torch.optim.Adam([expected], LR)
    for clipped_gradient in [0.6, 0.8], [0.3, -0.1], [-0.8, 0.6]:
        expected.grad = torch.tensor(clipped_gradient)
        adam.step()
    np.testing.assert_allclose(module.get_weights(), expected, atol=1e-6)


def test_train_model_halves_the_learning_rate_on_a_plateau():
    module = ScriptedModule([2, 2, 2, 2, 1, 1, 1, 1, 1, 1])
    train_scripted(module, patience=6)
    expected = LR * np.array([1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5, 0.25, 0.25])
    np.testing.assert_allclose(get_step_sizes(module).T, [expected, expected], rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_plateau_schedule_matches_torch(seed):
    "The losses fall by amounts on both sides of the scheduler's relative threshold."
    losses = (
        1 - np.random.default_rng(seed).choice([1e-6, 6e-5, 3e-4], 30, p=[0.6, 0.3, 0.1]).cumsum()
    )
    module = ScriptedModule(losses)
    train_scripted(module, patience=6)
    optimizer = torch.optim.SGD([torch.zeros(1)], LR)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=2)
    expected = []
    for loss in losses:
        expected.append(optimizer.param_groups[0]["lr"])
        scheduler.step(float(np.float32(loss)))
    assert expected[-1] < LR
    np.testing.assert_allclose(get_step_sizes(module)[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize(
    "losses, epoch_count, best_epoch",
    [
        ([3, 1, 2, 1, 2, 0], 5, 1),  # a tie is no improvement
        ([3, 4, 4, 2, 4, 4], 6, 3),
        ([3, 2, nan, 1, 0, 0], 2, 1),
        ([3, 2, inf, 1, 0, 0], 2, 1),
        ([3, 2, -inf, 1, 0, 0], 2, 1),
    ],
)
def test_train_model_stops_early_and_restores_the_best_weights(losses, epoch_count, best_epoch):
    module = ScriptedModule(losses)
    assert train_scripted(module, patience=3)["validation"] == losses[:epoch_count]
    assert module.get_weights() == module.validation_weights[best_epoch]
    assert module.network.step_count == best_epoch + 1


def test_train_model_raises_if_the_first_epoch_diverges():
    with pytest.raises(DivergenceError):
        train_scripted(ScriptedModule([nan, 1, 0]))


def test_train_model_validates_and_restores_averaged_weights():
    module = ScriptedModule([4, 3, 2, 5])
    train_scripted(module, average_weights=True)
    trained = -LR * np.arange(1, 5)
    expected = [trained[0]]
    for step in 1, 2, 3:
        expected.append(expected[-1] + 5 / (5 + step) * (trained[step] - expected[-1]))
    np.testing.assert_allclose(np.array(module.validation_weights)[:, 0], expected, rtol=1e-5)
    np.testing.assert_allclose(np.array(module.train_weights)[1:, 0], trained[:-1], rtol=1e-5)
    assert module.get_weights() == module.validation_weights[2]
