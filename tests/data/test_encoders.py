"""Imputation, scaling and category codes."""

import numpy as np
import pandas as pd
import pytest
from frame_factories import (
    ARROW_STRING,
    STRICT_FRAME_MARKS,
    assert_features_equal,
    encode_frame,
    make_frame,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tango_nb.data import encoders
from tango_nb.data.preprocessing import Preprocessor

pytestmark = STRICT_FRAME_MARKS


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_encoders_accept_every_missing_value(missing):
    assert encode_frame(make_frame(["x", "y", missing], object)).codes[:, 0].tolist() == [1, 2, 0]
    assert_allclose(
        encode_frame(make_frame([1, 3, missing], object)).numbers[:, 0], [-(1.5**0.5), 1.5**0.5, 0]
    )
    dates = make_frame([pd.Timestamp("2020-01-01"), pd.Timestamp("2022-01-01"), missing], object)
    assert_allclose(encode_frame(dates).numbers[:, 0], [-(1.5**0.5), 1.5**0.5, 0])


@pytest.mark.parametrize("values", [[np.nan] * 3, [None] * 3, [0.1] * 3, [0.1, None, 0.1]])
def test_encoders_map_empty_or_constant_column_to_zero(values):
    preprocessor = Preprocessor(pipeline="paper").fit(make_frame(values))
    for new in values, [5.0], [None]:
        rows = preprocessor.transform(make_frame(new))
        assert np.hstack([rows.numbers, rows.codes]).tolist() == [[0]] * len(new)


@pytest.mark.parametrize("extreme", [np.inf, -np.inf, 1e30, -1e30, 1e308])
@pytest.mark.parametrize("inliers", [np.arange(10.0), np.arange(100.0) % 2, np.arange(99) * 1e-9])
@pytest.mark.parametrize("copy_count", [1, 5, 200])
def test_scaler_clips_extreme_values_to_inlier_range(extreme, inliers, copy_count):
    bound = inliers.max() if extreme > 0 else inliers.min()
    z = encode_frame(make_frame([*inliers, *[extreme] * copy_count]))
    assert_features_equal(z, encode_frame(make_frame([*inliers, *[bound] * copy_count])))
    assert encode_frame(make_frame(inliers), make_frame([extreme])).numbers == pytest.approx(
        100 * np.sign(extreme)
    )


def test_scaler_preserves_small_variance_on_large_offset():
    steps = np.arange(100.0)
    assert_allclose(
        encode_frame(make_frame(1e9 + steps / 1024)).numbers,
        encode_frame(make_frame(steps)).numbers,
    )


@pytest.mark.parametrize("dtype", ["string", "string[pyarrow]", ARROW_STRING, "category"])
def test_categorical_encoder_is_independent_of_string_dtype(dtype):
    values = ["Missing", "None", None, "NA", "nan", ""]
    assert encode_frame(make_frame(values, dtype)).codes[:, 0].tolist() == [2, 4, 0, 3, 5, 1]


@pytest.mark.parametrize(
    "new",
    [
        pd.Categorical([3, 1, 7, None], categories=[7, 3, 2, 1]),
        [3.0, 1.0, 7.0, np.nan],
        ["3", "1.0", "seven", None],
    ],
)
def test_categorical_encoder_matches_by_value(new):
    assert encode_frame(make_frame([1, 2, 3], "category"), make_frame(new)).codes[
        :, 0
    ].tolist() == [
        3,
        1,
        0,
        0,
    ]


def test_categorical_encoder_distinguishes_large_integers():
    codes = encode_frame(
        make_frame([2**60, 2**60 + 1], "category"), make_frame([2**60 + 1, 2**60 + 2])
    ).codes
    assert codes[:, 0].tolist() == [2, 0]


def test_categorical_encoder_keeps_most_frequent_categories(monkeypatch):
    monkeypatch.setattr(encoders, "MAX_CATEGORIES", 2)
    with pytest.warns(UserWarning, match="'a' has 4 categories"):
        assert encode_frame(make_frame(list("abbcdd"))).codes[:, 0].tolist() == [0, 1, 1, 0, 2, 2]


LABELS = [
    "1",
    "1.0",
    "01",
    "2",
    "-0",
    "true",
    "mW",
    "MW",
    " mW",
    "a  b",
    "A b",
    "Zürich",
    "",
    "nan",
]
QUERIES = [*LABELS, "2.0", "0", "mw", "MW ", "a b", "ZU\u0308RICH", "new", 1, 2.0, True, None]


@given(st.lists(st.sampled_from(LABELS), min_size=1), st.sampled_from(["default", "paper"]))
def test_hashed_categories_get_the_same_codes(labels, pipeline):
    fitted = Preprocessor({"a": "categorical"}, pipeline).fit(make_frame(labels))
    loaded = Preprocessor.deserialize(fitted.serialize())
    loaded_twice = Preprocessor.deserialize(loaded.serialize())
    X = make_frame(QUERIES, object)
    for preprocessor in loaded, loaded_twice:
        assert_features_equal(preprocessor.transform(X), fitted.transform(X))
        assert preprocessor.cardinalities_ == fitted.cardinalities_


def test_hashed_categories_share_no_digest_between_columns_or_files():
    preprocessor = Preprocessor().fit(pd.DataFrame({"a": list("xy"), "b": list("xy")}))
    columns = [*preprocessor.serialize()["columns"], *preprocessor.serialize()["columns"]]
    digests = [digest for column in columns for digest in column["hashed_categories"]["digests"]]
    assert len(set(digests)) == len(digests) == 24


def test_hashed_na_tokens_still_count_as_missing():
    X = make_frame([*map(str, range(60)), "unknown"])
    with pytest.warns(UserWarning, match="count as missing"):
        fitted = Preprocessor().fit(X)
    loaded = Preprocessor.deserialize(Preprocessor.deserialize(fitted.serialize()).serialize())
    assert_features_equal(loaded.transform(X), fitted.transform(X))
    with pytest.raises(ValueError, match="has 'other'"):
        loaded.transform(make_frame(["other"]))


def test_min_support_drops_rare_categories_and_hides_the_sorted_order():
    preprocessor = Preprocessor(min_support=3).fit(make_frame([*"abcdefgh" * 3, *"xxyA"]))
    (categories,) = preprocessor.categories_
    assert categories != sorted(categories) == list("abcdefgh")
    codes = preprocessor.transform(make_frame(list("xyA"))).codes[:, 0]
    assert codes.tolist() == [0, 0, categories.index("a") + 1]


def test_min_support_warns_about_an_identifier():
    with pytest.warns(UserWarning, match="'a' occur in fewer than 3 training rows"):
        preprocessor = Preprocessor(min_support=3).fit(make_frame(range(60), "category"))
    assert preprocessor.cardinalities_ == [1]


@pytest.mark.parametrize("values", [[7.0, np.nan], [1, 2, 4, 8, 16], [-1e30, 1, 2, 4, 8, 16, 1e30]])
def test_min_support_stores_no_single_value_in_a_scaler(values):
    scaler = encoders.ColumnScaler.fit(np.array(values, float), min_support=3)
    assert not {scaler.median, scaler.mean, scaler.low, scaler.high} & set(values)
