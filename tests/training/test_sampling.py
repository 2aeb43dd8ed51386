"""Subgraph sampling, gradient checkpointing and 16-bit training."""

from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from factories import SMALL_PARAMS, make_dataset, make_estimator

from tango_nb import FTTransformerClassifier
from tango_nb.data.feature_batch import FeatureBatch
from tango_nb.graphs.knn import KNNGraphBuilder
from tango_nb.graphs.static import StaticGraphBuilder
from tango_nb.methods import neural
from tango_nb.methods.controls import TransductiveClassifier
from tango_nb.methods.tango import VARIANTS
from tango_nb.models.head import PAPER_CONVS, Head, HeadConfig, make_head
from tango_nb.ops.linear import use_matmul_dtype
from tango_nb.training import modules, network
from tango_nb.training.cuda_graphs import CUDAGraphRunner
from tango_nb.training.memory import MemoryCost
from tango_nb.training.modules import SampledWarning
from tango_nb.training.search import BUDGETS

HIGH_LR = {"lr": 0.02, "lr_gnn": 0.02}


def make_eval_head(d_in, config, builder):
    return make_head(d_in, config, builder.feature_nodes, builder.has_edge_weights).eval()


@pytest.mark.parametrize("conv", PAPER_CONVS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_sampled_training_learns(variant, conv, monkeypatch):
    monkeypatch.setattr(MemoryCost, "get_max_row_count", lambda *_: 260)
    budget = replace(BUDGETS["default"], max_knn_candidates=150)
    model = make_estimator(variant, max_epochs=8, params=HIGH_LR | {"conv": conv}, budget=budget)
    with pytest.warns(SampledWarning):
        model.fit(*make_dataset(400))
    expected = "subgraphs" if variant in ("SF", "SE") else "subgraphs+candidates"
    assert model.model_.facts["sampled"] == expected
    assert model.score(*make_dataset(200, seed=1)) > 0.85


@pytest.mark.parametrize("variant", VARIANTS)
def test_memory_gib_limits_the_rows_of_a_step(variant):
    X, y = make_dataset(400)
    assert make_estimator(variant, max_epochs=1).fit(X, y).model_.facts["sampled"] == "no"
    first, second = (make_estimator(variant, max_epochs=1, memory_gib=2e-4) for _ in range(2))
    with (
        mock.patch.object(Head, "forward", autospec=True, side_effect=Head.forward) as forward,
        pytest.warns(SampledWarning, match="memory_gib"),
    ):
        first.fit(X, y)
        second.fit(X, y)
    assert max(len(call.args[1]) for call in forward.call_args_list) < 250
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))


def force_checkpointing(monkeypatch):
    "Make 40 rows fit with the backbone, and all rows without it."
    default_cost = MemoryCost(0, 4 * 2**30 / 1.5 / 40.5)
    monkeypatch.setattr(MemoryCost, "__add__", lambda *_: default_cost)


def test_checkpointing_matches_full_batch_training(monkeypatch):
    dropouts = "dropout", "attention_dropout", "ffn_dropout", "residual_dropout"
    params = HIGH_LR | dict.fromkeys(dropouts, 0.0) | {"n_blocks": 2}
    model = make_estimator("DE", params=params, mixed_precision=False)
    expected = model.fit(*make_dataset()).model_
    force_checkpointing(monkeypatch)
    with mock.patch.object(modules, "checkpoint", wraps=modules.checkpoint) as checkpoint:
        actual = model.fit(*make_dataset()).model_
    assert max(len(call.args[1]) for call in checkpoint.call_args_list) == 5
    assert actual.facts["sampled"] == "no"
    np.testing.assert_allclose(actual.curve["train"], expected.curve["train"], 1e-3)


def test_checkpointing_repeats_the_dropout_masks(monkeypatch):
    force_checkpointing(monkeypatch)
    X, y = make_dataset(200)
    model = make_estimator("DE", max_epochs=3, params=HIGH_LR | {"n_blocks": 2, "ffn_dropout": 0.4})
    checkpointed_curve = model.fit(X, y).model_.curve
    direct_call = mock.Mock(side_effect=lambda embed, index, **_: embed(index))
    monkeypatch.setattr(modules, "checkpoint", direct_call)
    assert model.fit(X, y).model_.curve == checkpointed_curve
    assert direct_call.called


def test_sampled_loss_excludes_unlabeled_rows():
    X, y = make_dataset()
    model = TransductiveClassifier(params=SMALL_PARAMS | HIGH_LR, max_epochs=8, memory_gib=5e-4)
    with pytest.warns(SampledWarning):
        assert model.fit(X, y, X_unlabelled=make_dataset(600, seed=1)[0]).score(X, y) > 0.85


@pytest.mark.parametrize("conv", PAPER_CONVS)
def test_static_subgraph_is_scaled_to_the_full_graph(conv):
    "If the dataset is three copies of a batch, scaling that batch's edges by 3 is exact."
    torch.manual_seed(0)
    x_cat = torch.randint(3, (20, 2)) + torch.tensor([0, 3])
    index = torch.arange(20).repeat(3)
    rows = FeatureBatch(torch.randn(20, 2).double(), x_cat)[index]
    x = torch.randn(20, 6).double()
    builder = StaticGraphBuilder(rows, [3, 3])
    head = make_eval_head(6, HeadConfig(conv, 3, 8, 0.5, heads=2), builder).double()
    _, subgraph = builder.sample_subgraph(rows, torch.arange(20))
    torch.testing.assert_close(head(x, subgraph), head(x[index], builder.build_graph(rows))[:20])


@pytest.mark.parametrize("candidate_index", [None, torch.arange(0, 300, 3)])
def test_knn_subgraph_is_exact_if_no_edge_is_dropped(candidate_index):
    torch.manual_seed(0)
    x = torch.randn(300, 6).double()
    rows = FeatureBatch(x, x[:, :0])
    batch = torch.tensor([5, 3, 200])
    builder = KNNGraphBuilder(x, 4, candidate_index)
    head = make_eval_head(6, HeadConfig("gcn", 2, 8, 0.5), builder).double()
    expected = head(x, builder.build_graph(rows))
    node_index, subgraph = builder.sample_subgraph(rows, batch)
    torch.testing.assert_close(head(x[node_index], subgraph)[:3], expected[batch])
    sources, targets = builder.build_graph(rows).to_pyg().edge_index
    assert (sources != targets).all()
    if candidate_index is not None:  # a row that is not a candidate behaves like a query row
        assert torch.isin(sources, candidate_index).all()
        candidate_graph = builder.build_graph(rows, candidates_only=True)
        messages = head.compute_message_cache(x[candidate_index], candidate_graph)
        adjacency = builder.build_query_adjacency(rows[1::3], x[1::3])
        actual = head.forward_inductive(x[1::3], adjacency, messages)
        torch.testing.assert_close(actual, expected[1::3])


def test_paper_budget_searches_exact_neighbors():
    assert BUDGETS["paper"].max_knn_candidates is None
    for limit, expected in (50, "candidates"), (None, "no"):
        budget = replace(BUDGETS["default"], max_knn_candidates=limit)
        model = make_estimator("DF", max_epochs=1, budget=budget).fit(*make_dataset())
        assert model.model_.facts["sampled"] == expected


def test_out_of_memory_error_halves_the_batch_size(monkeypatch):
    row_counts = []
    original_forward = Head.forward

    def forward_at_most_50_rows(self, embeddings, graph):
        row_counts.append(len(embeddings))
        if len(embeddings) > 50:
            raise torch.cuda.OutOfMemoryError
        return original_forward(self, embeddings, graph)

    monkeypatch.setattr(Head, "forward", forward_at_most_50_rows)
    X, y = make_dataset(180)
    with pytest.warns(SampledWarning):
        model = make_estimator("SE", max_epochs=8, params=HIGH_LR).fit(X, y)
    assert row_counts[2:6] == [160, 80, 40, 40]
    assert model.model_.facts["sampled"] == "subgraphs"
    assert model.score(X, y) > 0.85


def test_reduced_backbone_batch_size_is_reported():
    with pytest.warns(SampledWarning, match="backbone"):
        model = FTTransformerClassifier(max_epochs=1, memory_gib=1e-3).fit(*make_dataset())
    assert model.model_.facts["sampled"] == "small batches"


@pytest.mark.parametrize(
    "limit, message", [("MAX_CELLS", "cells"), ("MAX_CATEGORY_NODES", "categories")]
)
def test_fit_rejects_a_dataset_above_a_size_limit(limit, message, monkeypatch):
    monkeypatch.setattr(neural, limit, 7)
    with pytest.raises(ValueError, match=f"{message}.*limit is 7"):
        make_estimator().fit(*make_dataset())


def test_gin_sum_does_not_overflow_float16():
    torch.manual_seed(0)
    rows = FeatureBatch(torch.zeros(1000, 0), torch.ones(1000, 1, dtype=torch.long))
    builder = StaticGraphBuilder(rows, [150])
    head = make_eval_head(4, HeadConfig("gin", 2, 8, 0), builder)
    with use_matmul_dtype(torch.float16):
        assert head(torch.full((1000, 4), 100.0), builder.build_graph(rows)).isfinite().all()


@pytest.mark.parametrize("dtype, name", [(torch.bfloat16, "bf16"), (torch.float16, "fp16")])
def test_16_bit_training_learns(dtype, name, monkeypatch):
    monkeypatch.setattr(network, "select_matmul_dtype", lambda device: dtype)
    X, y = make_dataset()
    model = make_estimator("SE", max_epochs=15, params=HIGH_LR | {"n_blocks": 2}, device="cpu")
    assert model.fit(X, y).score(X, y) > 0.85
    assert model.model_.facts["precision"] == name


def test_capture_is_not_retried_after_an_out_of_memory_error():
    runner = CUDAGraphRunner(torch.device("cuda"))
    runner.set_capture_key("key")
    error = torch.cuda.OutOfMemoryError
    with (
        mock.patch("tango_nb.training.cuda_graphs._use_side_stream", nullcontext),
        mock.patch.object(CUDAGraphRunner, "_capture", side_effect=error) as capture,
    ):
        assert [runner(torch.neg, torch.tensor(n)).item() for n in range(4)] == [0, -1, -2, -3]
    assert capture.call_count == 1
