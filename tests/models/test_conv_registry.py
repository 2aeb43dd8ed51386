"""A layer that is registered from outside the package."""

import numpy as np
import pytest

from tango_nb import TangoClassifier, load_model
from tango_nb.benchmark.fingerprints import compute_method_fingerprint
from tango_nb.models.head import CONVS, register_conv
from tango_nb.models.message_passing import MessagePassingLayer, ValueMessage, get_message_values

from torch_geometric.nn import GraphConv


class GraphConvLayer(MessagePassingLayer):
    def build_layer(self, config):
        return GraphConv(config.d_in, config.d_out)

    def compute_message(self, x, adjacency):
        return ValueMessage(x)

    def aggregate_and_update(self, x, adjacency, messages):
        aggregated = adjacency.aggregate_sum(get_message_values(messages))
        return self.skip(x) + self.layer.lin_root(x) + self.layer.lin_rel(aggregated)


@pytest.fixture(autouse=True)
def unregister_layer():
    yield
    CONVS.pop("graphconv", None)


def test_registered_conv_trains_and_is_saved(tmp_path):
    register_conv("graphconv", GraphConvLayer)
    X = np.random.default_rng(0).normal(size=(60, 3))
    params = {"conv": "graphconv", "d_block": 16, "d_out": 8, "hidden_channels": 8}
    model = TangoClassifier("SF", params=params, max_epochs=2, device="cpu").fit(X, X[:, 0] > 0)
    assert isinstance(model.model_.network.head.convs[0], GraphConvLayer)
    model.save(tmp_path / "model.tango")
    loaded = load_model(tmp_path / "model.tango")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_register_conv_keeps_the_fingerprint():
    expected = compute_method_fingerprint("tango_sf", "classification")
    register_conv("graphconv", GraphConvLayer)
    assert compute_method_fingerprint("tango_sf", "classification") == expected


def test_register_conv_rejects_a_paper_name():
    with pytest.raises(ValueError, match="name='gcn'"):
        register_conv("gcn", GraphConvLayer)


def test_register_conv_rejects_a_plain_pyg_layer():
    with pytest.raises(TypeError, match="layer_class .*GraphConv"):
        register_conv("graphconv", GraphConv)
