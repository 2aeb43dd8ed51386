"""Graphs from a user's `edge_index`. `test_equivalence` compares their layers with PyG."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from tango_nb import TangoClassifier
from tango_nb.data.feature_batch import FeatureBatch
from tango_nb.graphs.custom import EdgeIndexGraphBuilder

ROWS = FeatureBatch(torch.arange(6.0)[:, None], torch.zeros(6, 0, dtype=torch.long))


def make_builder(edges):
    return EdgeIndexGraphBuilder(lambda source, target: edges, ROWS, ROWS.x_num)


def test_builder_removes_self_loops_from_the_training_graph_only():
    builder = make_builder((torch.tensor([[2, 0, 1], [1, 0, 0]]), torch.tensor([3.0, 4.0, 5.0])))
    data = builder.build_graph(ROWS).to_pyg()
    assert data.edge_index.tolist() == [[1, 2], [0, 1]]
    assert data.edge_weight.tolist() == [5, 3]
    adjacency = builder.build_query_adjacency(ROWS[:2], ROWS.x_num[:2])
    assert adjacency.weighted_in_degree.flatten().tolist() == [4 + 5, 3]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (torch.zeros(3, 2, dtype=torch.long), r"edge_index .* \(3, 2\)"),
        (torch.zeros(2, 3), "edge_index .*float32"),
        (torch.tensor([[6], [0]]), "source index 6"),
        (torch.tensor([[0], [-1]]), "target index -1"),
        ((torch.tensor([[0], [1]]), torch.ones(2)), r"edge_weight .* got \(2,\)"),
        ((torch.tensor([[0], [1]]), torch.tensor([-0.5])), "edge_weight .* got -0.5"),
        ((torch.tensor([[0], [1]]), torch.tensor([torch.nan])), "edge_weight .* got nan"),
    ],
)
def test_builder_rejects_invalid_edges(edges, message):
    with pytest.raises(ValueError, match=message):
        make_builder(edges)


def test_sample_subgraph_estimates_the_full_aggregation():
    # In-degrees are 0, 5, 1, 0, 0 and 0.
    edge_index = torch.tensor([[0, 2, 3, 4, 5, 4], [1, 1, 1, 1, 1, 2]])
    builder = make_builder((edge_index, torch.arange(1.0, 7.0)))
    adjacency = builder.build_graph(ROWS)["rows"]
    batch = torch.tensor([5, 1, 0, 2])
    torch.manual_seed(0)
    estimates = []
    for _ in range(400):
        node_index, subgraph = builder.sample_subgraph(ROWS, batch)
        assert node_index[:4].equal(batch)
        assert subgraph["rows"].in_degree.equal(adjacency.in_degree[node_index])
        estimates.append(subgraph["rows"].aggregate_sum({"rows": ROWS.x_num[node_index]})[:4])
    expected = adjacency.aggregate_sum({"rows": ROWS.x_num})[batch]
    torch.testing.assert_close(torch.stack(estimates).mean(0), expected, rtol=0.06, atol=0)


def build_radius_edges(source, target):
    distance = torch.cdist(source.x_num, target.x_num)
    mask = distance < 0.5
    return mask.nonzero().T, 1 / (1 + distance[mask])


def make_radius_graph(inputs):
    return EdgeIndexGraphBuilder(build_radius_edges, inputs.rows, inputs.embeddings)


@pytest.mark.filterwarnings("ignore:.* does not fit in memory")
@pytest.mark.parametrize(("variant", "memory_gib"), [("SF", None), ("DE", None), ("DF", 1e-5)])
def test_estimator_with_a_custom_graph_is_batch_independent_and_picklable(variant, memory_gib):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["a", "b"])
    model = TangoClassifier(
        variant,
        make_graph_builder=make_radius_graph,
        params={"d_block": 16, "d_out": 8, "hidden_channels": 8},
        max_epochs=2,
        memory_gib=memory_gib,
        device="cpu",
    ).fit(X[:80], X["a"][:80] > 0)
    assert model.model_.facts["sampled"] == ("subgraphs" if memory_gib else "no")
    query = X[80:].copy()
    query.iloc[0] = 50.0  # has no neighbor
    restored = pickle.loads(pickle.dumps(model))
    one_at_a_time = np.concatenate([restored.predict_proba(query[i : i + 1]) for i in range(10)])
    assert np.isfinite(one_at_a_time).all()
    np.testing.assert_allclose(one_at_a_time, model.predict_proba(query), rtol=0, atol=1e-9)
