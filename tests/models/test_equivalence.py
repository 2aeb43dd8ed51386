"""The fast head and backbone match PyG and rtdl, in outputs and gradients."""

from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tango_nb.data.feature_batch import FeatureBatch, compute_category_offsets
from tango_nb.graphs.ablations import EdgelessGraphBuilder
from tango_nb.graphs.custom import EdgeIndexGraphBuilder
from tango_nb.graphs.knn import KNNGraphBuilder
from tango_nb.graphs.static import StaticGraphBuilder
from tango_nb.models import head as head_module
from tango_nb.models.ft_transformer import Attention, BackboneConfig, FTTransformer, Tokenizer
from tango_nb.models.head import PAPER_CONVS, EdgeListHead, Head, HeadConfig
from tango_nb.ops import edge_blocks
from tango_nb.ops.chunks import ChunkLimit
from tango_nb.profiling.reference import ReferenceBackbone
from tango_nb.profiling.timing import SparseHead

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")


def assert_close(actual, expected):
    "Assert equality relative to the largest entry, or that both are zero up to rounding."
    assert actual.shape == expected.shape
    if expected.numel():
        assert (actual - expected).abs().max() <= 1e-8 * expected.abs().max() + 1e-12


def compute_gradients(out, inputs):
    direction = torch.randn(out.shape, dtype=out.dtype, generator=torch.Generator().manual_seed(0))
    return torch.autograd.grad(out, inputs, direction, allow_unused=True, materialize_grads=True)


def assert_outputs_and_gradients_close(actual, actual_inputs, expected, expected_inputs):
    assert_close(actual, expected)
    actual_gradients = compute_gradients(actual, list(actual_inputs))
    expected_gradients = compute_gradients(expected, list(expected_inputs))
    for pair in zip(actual_gradients, expected_gradients, strict=True):
        assert_close(*pair)


def perturb_parameters(module):
    "Add noise to every parameter, since a bias of zero would hide an error in its use."
    module.double().eval()
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


def make_random_rows(n, n_continuous, cardinalities, with_missing=True):
    codes = [torch.randint(int(not with_missing and c > 1), c, (n, 1)) for c in cardinalities]
    x_cat = torch.cat([torch.zeros(n, 0, dtype=torch.long), *codes], 1)
    x_num = torch.randn(n, n_continuous, dtype=torch.float64)
    return FeatureBatch(x_num, x_cat + torch.tensor(compute_category_offsets(cardinalities)))


def build_weighted_edges(source, target):
    "Build a directed radius graph, in which in-degrees vary and some are zero."
    distance = torch.cdist(source.embeddings + 0.3, target.embeddings)
    mask = (distance < 2.8) & (target.embeddings[:, 0] < 1)
    # Without edges between them, duplicate rows sum the same messages in the same order. They
    # then tie exactly in a later maximum, where otherwise rounding would select the gradient.
    mask &= source.embeddings[:, :1] != target.embeddings[:, 0]
    return mask.nonzero().T, 1 / (1 + distance[mask])


def build_unweighted_edges(source, target):
    return build_weighted_edges(source, target)[0]


def build_no_edges(source, target):
    return torch.zeros(2, 0, dtype=torch.long)


# Graph name: function of (rows, cardinalities, embeddings)
GRAPH_BUILDERS = {
    "ppmi": lambda rows, sizes, x: StaticGraphBuilder(rows, sizes),
    "static": lambda rows, sizes, x: StaticGraphBuilder(rows, sizes, with_ppmi=False),
    "knn": lambda rows, sizes, x: KNNGraphBuilder(x.detach(), 4),
    "edgeless": lambda rows, sizes, x: EdgelessGraphBuilder(),
    "custom": lambda rows, sizes, x: EdgeIndexGraphBuilder(build_unweighted_edges, rows, x),
    "custom_weighted": lambda rows, sizes, x: EdgeIndexGraphBuilder(build_weighted_edges, rows, x),
    "custom_empty": lambda rows, sizes, x: EdgeIndexGraphBuilder(build_no_edges, rows, x),
}


def make_head_pair(config, builder, reference_class=EdgeListHead):
    "Make a fast head and a reference head with the same parameters."
    arguments = 6, config, builder.feature_nodes, builder.has_edge_weights
    head = perturb_parameters(Head(*arguments))
    reference = reference_class(*arguments).double().eval()
    reference.load_state_dict(head.state_dict())
    return head, reference


def assert_head_matches_pyg(
    conv, graph_name, n=40, n_continuous=3, cardinalities=(3, 4, 2), num_layers=3, heads=2
):
    # The first rows occur three times. Query rows have categories that no training row has.
    index = torch.cat([torch.arange(n), torch.arange(n // 4).repeat(2)])
    rows = make_random_rows(n, n_continuous, cardinalities, with_missing=False)[index]
    query_rows = make_random_rows(5, n_continuous, cardinalities)
    x = torch.randn(n, 6, dtype=torch.float64)[index].requires_grad_()
    x_query = torch.randn(5, 6, dtype=torch.float64, requires_grad=True)
    builder = GRAPH_BUILDERS[graph_name](rows, cardinalities, x)
    graph = builder.build_graph(rows)
    adjacency = builder.build_query_adjacency(query_rows, x_query.detach())
    config = HeadConfig(conv, num_layers, 8, dropout=0.5, heads=heads, K=4)
    head, reference = make_head_pair(config, builder)

    for forward in (
        lambda h: h(x, graph),
        lambda h: h.forward_inductive(x_query, adjacency, h.compute_message_cache(x, graph)),
    ):
        actual, expected = forward(head), forward(reference)
        assert expected.any() or n < 40  # with few rows, ReLU may zero everything
        assert_outputs_and_gradients_close(
            actual,
            [x, x_query, *head.parameters()],
            expected,
            [x, x_query, *reference.parameters()],
        )


@pytest.mark.parametrize("graph_name", GRAPH_BUILDERS)
@pytest.mark.parametrize("conv", PAPER_CONVS)
def test_head_matches_pyg(conv, graph_name):
    torch.manual_seed(0)
    assert_head_matches_pyg(conv, graph_name)


@pytest.mark.parametrize("graph_name", ["ppmi", "knn", "custom_weighted"])
@pytest.mark.parametrize("conv", PAPER_CONVS)
def test_head_matches_pyg_in_chunks_and_with_many_categories(conv, graph_name, monkeypatch):
    monkeypatch.setattr(edge_blocks, "EDGE_CHUNK_LIMIT", ChunkLimit(500, 500))
    torch.manual_seed(1)
    assert_head_matches_pyg(conv, graph_name, cardinalities=(3, 270))


@pytest.mark.parametrize("conv", ["gcn", "gin"])
def test_head_matches_pyg_on_a_sparse_matrix(conv):
    "GINConv itself takes edge weights only in this form."
    torch.manual_seed(0)
    rows = make_random_rows(30, 2, [3, 4])
    x = torch.randn(30, 6, dtype=torch.float64).requires_grad_()
    builder = StaticGraphBuilder(rows, [3, 4])
    graph = builder.build_graph(rows)
    head, reference = make_head_pair(HeadConfig(conv, 2, 8, 0.5), builder, SparseHead)
    assert_outputs_and_gradients_close(
        head(x, graph), head.parameters(), reference(x, graph), reference.parameters()
    )


# (n_continuous, cardinalities), with at least one feature
schemas = st.tuples(st.integers(0, 3), st.lists(st.integers(1, 30), max_size=3)).filter(any)


@pytest.mark.parametrize("conv", PAPER_CONVS)
@given(
    schema=schemas,
    n=st.integers(2, 20),
    graph_name=st.sampled_from(["ppmi", "knn"]),
    num_layers=st.integers(1, 3),
    heads=st.sampled_from([1, 4]),
)
def test_head_matches_pyg_on_any_schema(conv, schema, n, graph_name, num_layers, heads):
    torch.manual_seed(n)
    assert_head_matches_pyg(conv, graph_name, n, *schema, num_layers=num_layers, heads=heads)


@pytest.mark.parametrize("graph_name", ["ppmi", "knn", "custom_weighted"])
@pytest.mark.parametrize("conv", PAPER_CONVS)
def test_forward_inductive_is_independent_of_chunk_size(conv, graph_name, monkeypatch):
    torch.manual_seed(0)
    rows = make_random_rows(50, 2, [3, 4])
    x = torch.randn(50, 6, dtype=torch.float64)
    builder = GRAPH_BUILDERS[graph_name](rows, [3, 4], x)
    graph = builder.build_graph(rows)
    head, _ = make_head_pair(HeadConfig(conv, 3, 8, 0.5, heads=2), builder)
    expected = head.forward_inductive(x, graph["rows"], head.compute_message_cache(x, graph))
    monkeypatch.setattr(head_module, "CHUNK_ROW_COUNT", 16)
    with torch.no_grad():
        actual = head.forward_inductive(x, graph["rows"], head.compute_message_cache(x, graph))
    assert_close(actual, expected)


def assert_backbone_matches_rtdl(schema, n, n_blocks, d_block):
    torch.manual_seed(n)
    rows = make_random_rows(n, *schema)
    config = BackboneConfig(6, d_block, n_blocks, 0.2, 1.3, 0.2, 0.2)
    reference = perturb_parameters(ReferenceBackbone(*schema, config))
    backbone = FTTransformer(*schema, config).double().eval()
    weights = reference.convert_state_dict()  # attached to rtdl's parameters, for the gradients
    assert weights.keys() == backbone.state_dict().keys()
    actual = torch.func.functional_call(backbone, weights, rows)
    assert_outputs_and_gradients_close(
        actual, reference.parameters(), reference(rows), reference.parameters()
    )


@given(schema=schemas, n=st.integers(1, 12), n_blocks=st.integers(1, 3))
def test_backbone_matches_rtdl(schema, n, n_blocks):
    assert_backbone_matches_rtdl(schema, n, n_blocks, d_block=16)


@pytest.mark.parametrize("n", [1, 9])
@pytest.mark.parametrize("schema", [(3, []), (0, [3, 4]), (2, [3, 4])])
def test_backbone_matches_rtdl_with_a_small_basis(schema, n, monkeypatch):
    monkeypatch.delattr(Attention, "attend_all_tokens")
    assert_backbone_matches_rtdl(schema, n, n_blocks=2, d_block=64)


def test_attention_drops_the_same_weights_in_the_basis():
    torch.manual_seed(0)
    tokens = perturb_parameters(Tokenizer(2, [3, 4], 16))(make_random_rows(9, 2, [3, 4]))
    attention = perturb_parameters(Attention(16, dropout_p=0.4)).train()
    outputs = []
    for attend in attention.attend_in_basis, attention.attend_all_tokens:
        torch.manual_seed(1)
        outputs.append(attend(tokens))
    assert_close(*outputs)


def test_wide_backbone_matches_rtdl_over_several_chunks():
    with mock.patch.object(
        FTTransformer, "_embed", autospec=True, side_effect=FTTransformer._embed
    ) as embed:
        assert_backbone_matches_rtdl((43, [3, 40]), n=130, n_blocks=2, d_block=8)
    assert [len(call.args[1]) for call in embed.call_args_list] == [64, 64, 2]
