"""Type inference for users' data, and the paper's rule."""

import numpy as np
import pandas as pd
import pytest
from frame_factories import STRICT_FRAME_MARKS, encode_frame, make_frame

from tango_nb.data.column_types import MAX_COLUMNS, MAX_ROWS, apply_paper_types, check_table_size
from tango_nb.data.preprocessing import Preprocessor

pytestmark = STRICT_FRAME_MARKS


def test_column_type_of_numeric_codes_is_categorical():
    numbers = list(map(str, range(99)))
    assert Preprocessor().fit(make_frame([*numbers, "007"] * 3)).cardinalities_ == [101]
    with pytest.warns(UserWarning, match="'a' is not read as numbers, because of 'V1'"):
        preprocessor = Preprocessor().fit(make_frame([*numbers, "V1", "V2", "V3", "V4"] * 3))
    assert preprocessor.cardinalities_ == [104]


@pytest.mark.parametrize("values", [["1", "2", "2a"], ["1st", "2nd"], ["1,2,3", "1"], ["$1", "€1"]])
def test_column_type_of_partly_numeric_text_is_categorical(values):
    assert Preprocessor().fit(make_frame(values)).cardinalities_ == [len(values) + 1]


@pytest.mark.parametrize("dtype", ["category", "Int64", float, "string", object])
@pytest.mark.parametrize("new", [[3, None], [None, None]])
def test_column_type_is_fixed_at_fit(dtype, new):
    rows = encode_frame(make_frame([1, 3]), make_frame(new, dtype))
    assert rows.numbers[:, 0].tolist() == [1 if new[0] else 0, 0]


def test_paper_types_read_true_as_number_and_yes_as_category():
    X = pd.DataFrame({"t": ["True", "False"], "y": ["yes", "no"], "code": ["7", "9"]})
    converted = apply_paper_types(X.astype("category"), np.arange(2))
    assert converted.dtypes.astype(str).tolist() == ["float64", "category", "float64"]


@pytest.mark.parametrize(
    ("values", "stray_cell", "expected"),
    [
        (["2023-01-06", "2023-02-28"], "2023-02-30", "date"),
        (["25/01/2023", "03/02/2023"], "31/02/2023", "date"),
        (["25/01/2023", "26/01/2023", "03/02/2023"], "01/27/2023", "date"),
        (["6 Jan 2023", "7 Jan 2023"], "tbd", "date"),
        (["30", "5"], "05", "continuous"),
        (["30", "5"], "3O", "continuous"),
        (["1,5 €", "20 €"], "ca. 20 €", "continuous"),
    ],
)
@pytest.mark.parametrize("repeat_count", [10, 1000])
def test_column_type_ignores_stray_cell(values, stray_cell, expected, repeat_count):
    with pytest.warns(UserWarning, match=f"'a'.*'{stray_cell}'"):
        preprocessor = Preprocessor().fit(make_frame([stray_cell, *values * repeat_count]))
    assert preprocessor.kinds_ == {"a": expected}


def test_column_type_of_postal_codes_with_one_leading_zero_is_categorical():
    assert Preprocessor().fit(make_frame(["10001", "94110"] * 20 + ["02134"])).categorical_ == ["a"]


def test_column_type_of_dates_in_mixed_day_order_warns():
    with pytest.warns(UserWarning, match="not read as dates, because of '01/27/2023'"):
        Preprocessor().fit(make_frame(["25/01/2023", "26/01/2023", "01/27/2023"] * 5))


def test_check_table_size_reports_size_of_whole_table():
    tall = pd.DataFrame(np.zeros((MAX_ROWS + 1, 2), np.int8), columns=["x", "y"])
    with pytest.raises(ValueError, match="has 2,000,001 rows and 2 columns.* 2,000,000 rows"):
        check_table_size(tall, ["x"], "y")
    wide = pd.DataFrame(np.eye(2, MAX_COLUMNS + 2)).rename(columns=str)
    with pytest.raises(ValueError, match="has 2 rows and 1,002 columns"):
        check_table_size(wide, list(wide)[1:], "0")
    wide = wide.rename(columns={"1": "id"})
    check_table_size(wide, list(wide)[1:], "0")


def test_paper_types_keep_dates_with_stray_cell_categorical():
    X = pd.DataFrame({"date": ["25/01/2023", "26/01/2023"] * 20 + ["31/02/2023"]})
    assert apply_paper_types(X, np.arange(41)).dtypes.astype(str).tolist() == ["category"]
    assert apply_paper_types(X, np.arange(40))["date.day"][:2].tolist() == [25, 26]
