"""Polars and Arrow frames give the result of the same pandas frame."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from factories import make_dataset, make_estimator

pytestmark = pytest.mark.frames


@pytest.fixture(params=["polars", "arrow_table", "arrow_batch"])
def convert_frame(request):
    if request.param == "polars":
        return pl.from_pandas
    return (pa.Table if request.param == "arrow_table" else pa.RecordBatch).from_pandas


@pytest.fixture(scope="module")
def dataset():
    X, y = make_dataset(120)
    X["code"] = pd.Categorical(np.tile(["1", "2", "3"], 40))
    X["count"] = pd.array([1, None, 3, 4] * 30, "Int64")
    X["paid"] = pd.array([True, None, False] * 40, "boolean")
    X["day"] = pd.date_range("2024-01-01", periods=120).date
    X["sent"] = pd.date_range("2024-01-01", periods=120, freq="7h", tz="Asia/Tokyo")
    return X, y, make_estimator("plus").fit(X, y)


def test_fit_matches_pandas(dataset, convert_frame):
    X, y, expected = dataset
    model = make_estimator("plus").fit(convert_frame(X), convert_frame(pd.DataFrame({"y": y}))["y"])
    assert model.kinds_ == expected.kinds_
    assert list(model.feature_names_in_) == list(X)
    np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_predict_matches_columns_by_name(dataset, convert_frame):
    X, y, model = dataset
    reordered = convert_frame(X.iloc[:, ::-1])
    np.testing.assert_array_equal(model.predict_proba(reordered), model.predict_proba(X))
    pd.testing.assert_frame_equal(model.neighbors(reordered), model.neighbors(X))
    assert model.explain(reordered[:1]).get_title() == model.explain(X[:1]).get_title()
    assert model.draw_graph(reordered, y).collections
    with pytest.raises(ValueError, match="lacks 'a'"):
        model.predict(convert_frame(X.drop(columns="a")))
