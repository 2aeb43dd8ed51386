"""Numbers give the same features in every dtype and text format."""

from decimal import Decimal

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

from tango_nb.data.preprocessing import Preprocessor

pytestmark = STRICT_FRAME_MARKS


@pytest.mark.parametrize(
    "X",
    [
        *(
            make_frame([0, 1, None, 1], dtype)
            for dtype in ["Int8", "Float32", "int64[pyarrow]", "float32"]
        ),
        *(
            make_frame([False, True, None, True], dtype)
            for dtype in ["boolean", "bool[pyarrow]", object]
        ),
        *(
            make_frame(["0", "1.0", None, " 1"], dtype)
            for dtype in ["string", ARROW_STRING, object]
        ),
        make_frame(["false", "TRUE", "", "True"]),
        make_frame([Decimal(0), Decimal(1), None, Decimal(1)]),
        make_frame(pd.to_timedelta([0, 1, None, 1], unit="s")),
        make_frame(pd.arrays.SparseArray([0, 1, np.nan, 1])),
    ],
    ids=lambda X: str(X.a.dtype),
)
def test_number_parsing_is_independent_of_dtype(X):
    reference = make_frame([0, 1, np.nan, 1])
    assert_features_equal(encode_frame(X), encode_frame(reference))
    assert_features_equal(encode_frame(reference, X), encode_frame(reference))


@pytest.mark.parametrize(
    "values",
    [
        ["$1,234.50", "-$7", "$0.25", "NA"],
        ["1.234,5 €", "-7 €", "0,25 €", ""],
        ["1\u202f234,5", "\u22127", "0,25", None],
        ["1'234.5", "(7)", ".25", "#N/A"],
        ["1234.5%", "7%-", "0.25 %", " "],
        ["1234.5 kg", "-7 kg", "0.25kg", "null"],
        ["1.2345e3", "-７", "2.5E-01", "NaN"],
        ["1234,5", -7, 0.25, np.nan],
    ],
)
def test_number_parsing_accepts_formatted_text(values):
    expected = encode_frame(make_frame([1234.5, -7, 0.25, None]))
    preprocessor = Preprocessor()
    assert_features_equal(
        preprocessor.fit(make_frame(values)).transform(make_frame(values)), expected
    )
    for row, value in enumerate(values):
        assert_features_equal(preprocessor.transform(make_frame([value])), expected[[row]])


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=9), st.sampled_from(".,"))
def test_number_parsing_round_trips_amounts(cents, separator):
    amounts = np.array(cents) / 100
    values = [
        f"{v:,.2f}".translate({44: "." if separator == "," else ",", 46: separator})
        for v in amounts
    ]
    assert_features_equal(encode_frame(make_frame(values)), encode_frame(make_frame(amounts)))


@pytest.mark.parametrize(
    ("train", "new", "expected"),
    [
        (["0,5", "2.000"], "1.234", 1234),
        (["0,5", "2.000"], "1,234", 1.234),
        (["0,5", "2.000"], 1.234, 1.234),
        (["0.5", "2,000"], "1,234", 1234),
        (["0.5", "2,000"], "$1.234", 1.234),
    ],
)
def test_number_parsing_uses_training_format_for_one_row(train, new, expected):
    assert_features_equal(
        encode_frame(make_frame(train), make_frame([new])),
        encode_frame(make_frame([0.5, 2000]), make_frame([expected])),
    )


@pytest.mark.parametrize(
    ("train", "new"),
    [
        ("12%", "0.12"),
        ("12%", 0.12),
        ("0.12", "12%"),
        ("$1", "€1"),
        ("1 kg", "1 g"),
        ("1.5", "1,5"),
    ],
)
def test_number_parsing_rejects_other_format(train, new):
    with pytest.raises(ValueError, match="'a' should hold numbers such as"):
        encode_frame(make_frame([train]), make_frame([new]))


def test_number_parsing_error_names_unparsed_token():
    preprocessor = Preprocessor().fit(make_frame([1, 2, 3]))
    with pytest.raises(ValueError, match="'a' should hold numbers.* but has 'two'"):
        preprocessor.transform(make_frame(["1", "two"]))
    with pytest.raises(ValueError, match="'a' should hold numbers.* but has '2020"):
        preprocessor.transform(make_frame(pd.to_datetime(["2020-01-01"])))


def test_decimal_separator_is_inferred_from_other_columns():
    X = make_frame(["950", "1,234"])
    with pytest.raises(ValueError, match="'1,234' in column 'a' could be 1234 or 1.234"):
        encode_frame(X)
    assert encode_frame(X.assign(b=[0.5, 1])).numbers[:, 0].tolist() == [-1, 1]
    with pytest.warns(UserWarning, match="Reading '1,234' in column 'a' as 1.234"):
        assert encode_frame(X.assign(b="0,5")).numbers[:, 0] == pytest.approx([1, -1])
