"""Properties of the whole preprocessor."""

import datetime
import json
from copy import deepcopy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from frame_factories import (
    STRICT_FRAME_MARKS,
    assert_features_equal,
    make_frame,
)
from hypothesis import given
from hypothesis import strategies as st

from tango_nb.data.benchmark_splits import make_paper_split
from tango_nb.data.datasets import load_dataset
from tango_nb.data.preprocessing import Preprocessor

pytestmark = STRICT_FRAME_MARKS

FLOATS = st.floats() | st.none()
VALUE_STRATEGIES = [
    (FLOATS, "float64"),
    (st.integers(-(2**62), 2**62) | st.none(), "Int64"),
    (st.booleans() | st.none(), object),
    (st.sampled_from(["a", "b", "None", "é\n", None]), "string"),
    (st.sampled_from([1, 2, 2.5, "x", None]), "category"),
    (
        st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2200, 1, 1)) | st.none(),
        "M8[ns]",
    ),
]


@st.composite
def draw_frame(draw):
    row_count = draw(st.integers(2, 12))
    strategies = draw(st.lists(st.sampled_from(VALUE_STRATEGIES), min_size=1, max_size=5))
    columns = [
        (draw(st.lists(strategy, min_size=row_count, max_size=row_count)), dtype)
        for strategy, dtype in strategies
    ]
    X = pd.DataFrame({f"c{j}": pd.Series(v, dtype=dtype) for j, (v, dtype) in enumerate(columns)})
    return X.set_axis(draw(st.lists(st.integers(0, 3), min_size=row_count, max_size=row_count)))


@given(draw_frame(), st.sampled_from([1, 3]))
def test_preprocessor_output_is_finite_and_row_independent(X, min_support):
    original = X.copy()
    preprocessor = Preprocessor(min_support=min_support).fit(X.iloc[: len(X) // 2])
    stored = json.dumps(preprocessor.serialize(), allow_nan=False)
    encoders = deepcopy(preprocessor.encoders_)
    rows = preprocessor.transform(X)
    assert rows.numbers.shape == (len(X), len(preprocessor.continuous_))
    assert (np.abs(rows.numbers) < 1000).all()
    assert ((rows.codes >= 0) & (rows.codes < preprocessor.cardinalities_)).all()
    for index in [0], [-1], [], np.arange(len(X))[::-1]:
        assert_features_equal(preprocessor.transform(X.iloc[index, ::-1]), rows[index])
    assert preprocessor.encoders_ == encoders
    assert_features_equal(Preprocessor.deserialize(json.loads(stored)).transform(X), rows)
    pd.testing.assert_frame_equal(X, original)


def test_preprocessor_is_independent_of_held_out_rows(monkeypatch, tmp_path):
    row_count = 1030
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "number": rng.normal(size=row_count),
            "digits": rng.integers(9, size=row_count).astype(str),
            "category": rng.choice(["a", "b"], row_count),
            "date": rng.choice(["25/04/2024", "01/02/2023"], row_count),
            "y": rng.normal(size=row_count),
        }
    )
    corrupted = frame.copy()
    corrupted.iloc[np.concatenate(make_paper_split(row_count)[1:])] = [
        1e9,
        "many",
        "c",
        "04/25/2024",
        1e9,
    ]
    (tmp_path / "tabarena").mkdir()
    monkeypatch.setenv("TANGO_DATA", str(tmp_path))
    fits = []
    for version in frame, corrupted:
        version.to_parquet(tmp_path / "tabarena/concrete_compressive_strength.parquet")
        dataset = load_dataset("concrete_compressive_strength")
        fitted = Preprocessor().fit(dataset.X.iloc[dataset.train]).encoders_
        fits.append((fitted, vars(dataset.target_transform)))
    assert fits[0] == fits[1] and dataset.y.max() == 1e9


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.arange(3), "2D array"),
        (np.empty((0, 2)), "at least one row"),
        (pd.DataFrame(index=range(3)), "one column"),
        (scipy.sparse.eye(3).tocsr(), "[Ss]parse"),
        (make_frame([1j, 2j]), "'a'"),
        (make_frame([{"k": 1}, "x"]), "'a' holds lists"),
        (make_frame([[1], [2]], pd.ArrowDtype(pa.list_(pa.int8()))), "'a' holds lists"),
        (make_frame(["03/04/2024", "05/04/2024"]), "'a' could be day-first or month-first"),
        (make_frame([f"id{i}" for i in range(99)]), "Every feature column is ignored: 'a'"),
    ],
)
def test_preprocessor_rejects_invalid_input(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Preprocessor().fit(X)
