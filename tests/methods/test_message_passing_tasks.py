"""End-to-end tasks whose labels can reach a row only through its edges."""

import numpy as np
import pytest
import torch
from factories import make_dataset
from scipy.spatial.distance import cdist
from torch import nn
from torch.nn.functional import normalize, pad

from tango_nb import TangoClassifier
from tango_nb.methods.controls import MLPHeadClassifier, ShuffledGraphClassifier
from tango_nb.models.head import PAPER_CONVS
from tango_nb.training.backbone import BackboneSpec
from tango_nb.training.search import Setting

HEAD_PARAMS = {"hidden_channels": 16, "dropout": 0.0, "lr_gnn": 0.02}
LIMITS = {"max_epochs": 60, "patience": 60}


class ConstantEncoder(nn.Module):
    "Gives every row the same embedding."

    def forward(self, rows):
        return rows.x_num.new_ones(len(rows), 4)


class ScaledDirectionEncoder(nn.Module):
    "Encodes three features as a direction, and the sign of the fourth as the norm."

    def forward(self, rows):
        direction = pad(normalize(rows.x_num[:, :3]), (0, 1), value=1)
        return direction * torch.where(rows.x_num[:, 3:] > 0, 3, 1)


CONSTANT = BackboneSpec("constant", {"d_out": Setting(4)}, lambda *_: ConstantEncoder())
DIRECTION = BackboneSpec("direction", {"d_out": Setting(4)}, lambda *_: ScaledDirectionEncoder())


def make_static_task(get_label):
    "The label is a function of the features, all of which a constant embedding omits."
    frames = [make_dataset(200, seed)[0] for seed in range(3)]
    return [(X, get_label(X)) for X in frames]


def make_category_task():
    return make_static_task(lambda X: X["size"])


def make_continuous_task():
    return make_static_task(lambda X: X["a"] > 0)


def make_knn_task():
    "The label is the sign of the nearest training row's fourth feature, independent of its own."
    X = np.random.default_rng(0).normal(size=(700, 4))
    X = (X - X[:300].mean(0)) / X[:300].std(0)  # so that preprocessing preserves the directions
    distance = cdist(X[:, :3], X[:300, :3], "cosine")
    np.fill_diagonal(distance[:300], np.inf)
    y = X[distance.argmin(1), 3] > 0
    return [(X[part], y[part]) for part in (slice(300), slice(300, 400), slice(400, None))]


def compute_test_accuracy(estimator, task):
    train, validation, test = task
    return estimator.fit(*train, *validation).score(*test)


@pytest.mark.parametrize("conv", PAPER_CONVS)
def test_static_head_reads_categories_through_edges(conv):
    params = HEAD_PARAMS | {"conv": conv}
    estimator = TangoClassifier("SF", backbone=CONSTANT, params=params, **LIMITS)
    assert compute_test_accuracy(estimator, make_category_task()) > 0.85


def test_static_head_reads_continuous_features_through_edge_weights():
    estimator = TangoClassifier("SF", backbone=CONSTANT, params=HEAD_PARAMS, **LIMITS)
    assert compute_test_accuracy(estimator, make_continuous_task()) > 0.85


@pytest.mark.parametrize("conv", PAPER_CONVS)
def test_knn_head_reads_the_nearest_row_through_its_edge(conv):
    params = HEAD_PARAMS | {"conv": conv, "top_k": 1}
    estimator = TangoClassifier("DF", backbone=DIRECTION, params=params, **LIMITS)
    assert compute_test_accuracy(estimator, make_knn_task()) > 0.85


@pytest.mark.parametrize(
    "control, backbone, make_task",
    [
        (MLPHeadClassifier, CONSTANT, make_category_task),
        (MLPHeadClassifier, CONSTANT, make_continuous_task),
        (ShuffledGraphClassifier, CONSTANT, make_category_task),
        (MLPHeadClassifier, DIRECTION, make_knn_task),
    ],
)
def test_control_without_informative_edges_fails(control, backbone, make_task):
    estimator = control(params=HEAD_PARAMS, **LIMITS)
    estimator.backbone = backbone
    assert compute_test_accuracy(estimator, make_task()) < 0.65
