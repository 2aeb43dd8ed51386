"""Properties of the training and validation split."""

import numpy as np
import pandas as pd
import pytest
from frame_factories import STRICT_FRAME_MARKS
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tango_nb.data.splits import group_duplicate_rows, split_train_validation

pytestmark = STRICT_FRAME_MARKS


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.booleans(), st.integers(0, 99))
def test_validation_split_takes_a_ninth_and_trains_on_every_class(sizes, stratify, seed):
    y = np.random.default_rng(seed).permutation(np.repeat(range(len(sizes) + 1), [9, *sizes]))
    train, validation = split_train_validation(y, stratify, seed)
    assert sorted([*train, *validation]) == list(range(len(y)))
    assert len(validation) == round(len(y) / 9)
    assert_array_equal(split_train_validation(y, stratify, seed)[1], validation)
    if stratify:
        assert set(y[train]) == set(y)
        assert_allclose(
            np.bincount(y[validation], minlength=y.max() + 1), np.bincount(y) / 9, atol=2
        )


def test_validation_split_rejects_one_sample_per_class():
    with pytest.raises(ValueError, match="1 sample per class"):
        split_train_validation(["a", "b"], True, 0)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30)), max_size=80), st.integers(0, 99))
def test_validation_split_keeps_groups_whole_and_trains_on_every_class(rows, seed):
    y, groups = np.array([*rows, (0, 31), (0, 32), (0, 33), (0, 34)]).T
    train, validation = split_train_validation(y, True, seed, groups)
    assert len(validation) and sorted([*train, *validation]) == list(range(len(y)))
    assert set(groups[train]).isdisjoint(groups[validation]) and set(y[train]) == set(y)


def make_random_rows(row_count, level_count, column_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(level_count, size=(row_count, column_count)))
    return X, rng.integers(2, size=row_count)


@pytest.mark.parametrize(
    ("level_count", "column_count", "copy_counts"),
    [(10**9, 1, 3), (5, 5, 3), (100, 4, [40] * 5 + [1] * 295)],
    ids=["one column", "low cardinality", "oversampled"],
)
def test_group_duplicate_rows_joins_copies(level_count, column_count, copy_counts):
    X, y = make_random_rows(300, level_count, column_count)
    index = np.repeat(np.arange(300), copy_counts)
    groups = pd.Series(group_duplicate_rows(X.iloc[index], y[index]))
    assert groups.groupby(index).nunique().max() == 1
    assert groups.nunique() == len(X.drop_duplicates())


@pytest.mark.parametrize(("level_count", "column_count"), [(2, 1), (3, 2), (200, 1)])
def test_group_duplicate_rows_ignores_rows_that_repeat_by_chance(level_count, column_count):
    assert group_duplicate_rows(*make_random_rows(1000, level_count, column_count)) is None


def test_group_duplicate_rows_merges_groups_that_share_a_row():
    X, y = make_random_rows(40, 10**9, 2)
    index = np.r_[:39, 0]
    groups = group_duplicate_rows(X.iloc[index], y[index], np.arange(40) // 2)
    assert groups.tolist() == [*np.arange(38) // 2, 0, 0]


def test_group_duplicate_rows_restores_a_pasted_dataset_with_few_distinct_rows():
    X, y = make_random_rows(300, 4, 3)
    X, y = pd.concat([X] * 3), np.tile(y, 3)
    groups = group_duplicate_rows(X, y)
    assert np.bincount(groups).tolist() == [3] * 300
    assert len(X.assign(y=y, group=groups).drop_duplicates()) == 300


def test_group_duplicate_rows_ignores_a_category_that_determines_the_target():
    X, y = make_random_rows(1000, 80, 1)
    assert group_duplicate_rows(X, y[X[0]]) is None
