"""Nearest neighbor search and the kNN graph's state."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from tango_nb.data.feature_batch import FeatureBatch
from tango_nb.graphs.knn import KNNGraphBuilder, find_nearest_neighbors


@given(n=st.integers(3, 900), k=st.integers(1, 20), copy_count=st.integers(1, 30))
def test_find_nearest_neighbors_is_exact_and_excludes_self(n, k, copy_count):
    torch.manual_seed(n)
    k = min(k, n - 1)
    self_index = torch.arange(n)
    x = torch.nn.functional.normalize(torch.randn(n, 5))[self_index // copy_count]
    neighbor_index = find_nearest_neighbors(x, x, k, self_index)
    similarity = (x @ x.T).fill_diagonal_(-torch.inf)
    actual, expected = similarity.gather(1, neighbor_index), similarity.topk(k).values
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-5 * expected.abs().max())
    assert (neighbor_index.sort().values.diff() > 0).all()


def test_truncate_neighbors_changes_the_state_of_the_copy_only():
    x = torch.randn(36, 3, generator=torch.Generator().manual_seed(0))
    rows = FeatureBatch(x, torch.zeros(36, 0, dtype=torch.long))
    builder = KNNGraphBuilder(x, k=5)
    truncated = builder.truncate_neighbors(2)
    assert truncated.state.build_query_adjacency(rows, x).in_degree.unique().tolist() == [2]
    assert builder.state.build_query_adjacency(rows, x).in_degree.unique().tolist() == [5]
