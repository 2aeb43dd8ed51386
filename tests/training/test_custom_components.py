"""Frozen parameters of a custom backbone, and errors for invalid custom components."""

import pytest
import torch
from factories import make_dataset
from torch import nn

from tango_nb import TangoClassifier
from tango_nb.training.backbone import BackboneSpec
from tango_nb.training.search import Setting


class ScaledLinear(nn.Module):
    def __init__(self, n_continuous, freeze_all):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4), requires_grad=False)
        self.shift = nn.Parameter(torch.ones(4), requires_grad=not freeze_all)
        self.linear = nn.Linear(n_continuous, 4).requires_grad_(not freeze_all)

    def forward(self, rows):
        return self.linear(rows.x_num) * self.scale + self.shift


def fit_backbone(variant, freeze_all=False):
    spec = BackboneSpec("scaled", {"d_out": Setting(4)}, lambda n, *_: ScaledLinear(n, freeze_all))
    model = TangoClassifier(variant, backbone=spec, max_epochs=3).fit(*make_dataset())
    return model.model_.network.backbone


@pytest.mark.parametrize("freeze_all", [False, True])
@pytest.mark.parametrize("variant", ["SF", "SE", "DE"])
def test_frozen_backbone_parameters_stay_unchanged(variant, freeze_all):
    backbone = fit_backbone(variant, freeze_all)
    assert (backbone.scale == 1).all()
    assert (backbone.shift == 1).all() == freeze_all


def test_end_to_end_variant_updates_the_trainable_backbone_parameters():
    assert not fit_backbone("SE").shift.equal(fit_backbone("SF").shift)


def test_backbone_spec_rejects_a_bare_value():
    with pytest.raises(TypeError, match=r"search_space\['width'\] must be a Setting, got 8"):
        BackboneSpec("bare", {"d_out": Setting(4), "width": 8}, nn.Identity)


def test_fit_rejects_an_edge_index_as_a_graph_builder():
    model = TangoClassifier("DF", max_epochs=1, make_graph_builder=lambda _: torch.zeros(2, 5))
    with pytest.raises(TypeError, match="must return a GraphBuilder, got Tensor"):
        model.fit(*make_dataset())
