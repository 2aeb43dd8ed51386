"""Type overrides, ignored columns and learned missing-value tokens."""

import numpy as np
import pandas as pd
import pytest
from frame_factories import STRICT_FRAME_MARKS, assert_features_equal, encode_frame, make_frame

from tango_nb.data.preprocessing import Preprocessor

pytestmark = STRICT_FRAME_MARKS


def test_schema_ignores_identifier_with_warning():
    X = pd.DataFrame({"id": [f"user {i}" for i in range(200)], "a": range(200)})
    with pytest.warns(UserWarning, match="Ignoring 'id'"):
        preprocessor = Preprocessor().fit(X)
    assert preprocessor.kinds_ == {"id": "ignored", "a": "continuous"}
    assert_features_equal(preprocessor.transform(X[["a"]]), encode_frame(X[["a"]]))
    assert Preprocessor({"id": "categorical"}).fit(X).cardinalities_ == [201]
    assert Preprocessor({"id": "ignored"}).fit(X).cardinalities_ == []


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"A": "date"}, "Did you mean 'a'"),
        ({"a": "category"}, "Did you mean 'categorical'"),
        ({"a": "continuous"}, "'a' is read as continuous, but has 'x'"),
        ({"a": "date"}, "'a' is read as date, but has 'x'"),
    ],
)
def test_schema_rejects_invalid_override(kinds, message):
    with pytest.raises(ValueError, match=message):
        Preprocessor(kinds).fit(make_frame(["x", "y"]))


def test_schema_learns_na_token_among_numbers():
    with pytest.warns(UserWarning, match=r"'a'.*'\?'.*missing"):
        preprocessor = Preprocessor().fit(make_frame([*map(str, range(99)), "?"]))
    assert_features_equal(
        preprocessor.transform(make_frame(["?", "49", "NA", "n/a"])),
        preprocessor.transform(make_frame([np.nan, 49, np.nan, np.nan])),
    )
    with pytest.raises(ValueError, match="'unknown'"):
        preprocessor.transform(make_frame(["unknown"]))


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"])
@pytest.mark.parametrize("row", [3, 1100])
def test_schema_learns_na_token_among_dates(date_format, row):
    days = pd.Series(pd.date_range("2020-01-01", periods=1200))
    text = days.dt.strftime(date_format).mask(days.index == row, "?")
    days = days.mask(days.index == row)
    with pytest.warns(UserWarning, match=r"has '\?', which count as missing"):
        assert_features_equal(encode_frame(text.to_frame("a")), encode_frame(days.to_frame("a")))


def test_schema_learns_na_token_in_high_cardinality_column():
    values = np.arange(3000) * 1.5
    days = pd.Series(pd.date_range("2020-01-01", periods=3000))
    text = pd.DataFrame({"a": [f"${v:,.2f}" for v in values], "b": days.dt.strftime("%d.%m.%Y")})
    reference = pd.DataFrame({"a": values, "b": days})
    text.loc[[5, 2900]] = None
    text.loc[[7, 2500], "a"] = "?"
    reference.loc[[5, 2900]] = None
    reference.loc[[7, 2500], "a"] = np.nan
    with pytest.warns(UserWarning, match=r"has '\?', which count as missing"):
        assert_features_equal(encode_frame(text.astype("string")), encode_frame(reference))
