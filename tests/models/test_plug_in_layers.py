"""A plug-in PyG layer receives the static graph's edge weights."""

from functools import partial

import pytest
import torch

from tango_nb.data.feature_batch import FeatureBatch
from tango_nb.graphs.static import StaticGraphBuilder
from tango_nb.models.head import HeadConfig, make_head
from tango_nb.models.sum_convs import GCN

from torch_geometric import nn as gnn

LAYERS = [
    gnn.GCNConv,
    gnn.GraphConv,
    gnn.GATConv,
    gnn.GATv2Conv,
    gnn.TransformerConv,
    gnn.ResGatedGraphConv,
    gnn.SAGEConv,
    gnn.GeneralConv,
    gnn.FeaStConv,
    pytest.param(lambda d_in, d_out: gnn.GATConv(d_in, d_out), id="GATConv-without-edge_dim"),
    pytest.param(lambda d_in, d_out: gnn.GINConv(torch.nn.Linear(d_in, d_out)), id="GINConv"),
]


class UnweightedLayer(torch.nn.Linear):
    def forward(self, x, edge_index):
        return super().forward(x.index_add(0, edge_index[1], x[edge_index[0]]))


def make_numeric_case(conv):
    torch.manual_seed(0)
    rows = FeatureBatch(torch.randn(20, 3), torch.empty(20, 0, dtype=torch.long))
    builder = StaticGraphBuilder(rows, [])
    head = make_head(4, HeadConfig(conv, 2, 8, dropout=0.0), builder.feature_nodes)
    return head, builder.build_graph(rows)


@pytest.mark.parametrize("conv", LAYERS)
def test_plug_in_layer_distinguishes_rows_by_edge_weights(conv):
    "All rows have one embedding and the same neighbors, so only the weights differ."
    head, graph = make_numeric_case(conv)
    x = torch.cat([torch.ones(20, 4), head.feature_node_embeddings["numbers"]])
    row_outputs = head.convs[0].forward_edge_index(x, graph.to_pyg())[:20]
    assert row_outputs.std(0).max() > 1e-4


def test_edge_mask_multiplies_each_message_by_its_weight():
    head, graph = make_numeric_case(lambda d_in, d_out: gnn.SAGEConv(d_in, d_out, aggr="sum"))
    conv, data = head.convs[0], graph.to_pyg()
    x = torch.randn(data.num_nodes, 4)
    aggregated = gnn.SimpleConv()(x, data.edge_index, data.edge_weight)
    expected = conv.layer.lin_l(aggregated) + conv.layer.lin_r(x)
    torch.testing.assert_close(conv.forward_edge_index(x, data), expected)


def test_layer_without_access_to_weights_is_rejected_on_weighted_graph_only():
    with pytest.raises(ValueError, match="conv=UnweightedLayer cannot see the edge weights"):
        make_numeric_case(UnweightedLayer)
    head = make_head(4, HeadConfig(UnweightedLayer, 2, 8, dropout=0.0), feature_nodes=None)
    assert head.convs[0].weight_argument is None


@pytest.mark.parametrize(
    "conv, message",
    [
        (partial(gnn.ChebConv, K=3), "ChebConv passes no message"),
        (partial(gnn.GATConv, heads=2), "out_channels=8 features, got 16"),
        (gnn.GINConv, r"must accept \(in_channels, out_channels\)"),
        (gnn.SAGEConv(4, 8), "got the instance SAGEConv"),
        (GCN, "Call register_conv"),
    ],
)
def test_unusable_layer_is_rejected_with_its_cause(conv, message):
    with pytest.raises(ValueError, match=message):
        make_numeric_case(conv)
