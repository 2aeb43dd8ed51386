"""Dates give the same features in every dtype and text format."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from frame_factories import (
    STRICT_FRAME_MARKS,
    assert_features_equal,
    encode_frame,
    make_frame,
)
from numpy.testing import assert_array_equal

from tango_nb.data.date_parsing import DateFormat
from tango_nb.data.preprocessing import Preprocessor

pytestmark = STRICT_FRAME_MARKS

INSTANTS = pd.Series(pd.to_datetime(["2021-12-31 23:30:05", None, "2024-06-15 01:02:03"]))
IN_TOKYO = INSTANTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")


@pytest.mark.parametrize(
    "values",
    [
        IN_TOKYO,
        IN_TOKYO.astype(object),
        IN_TOKYO.astype(pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
        INSTANTS.astype("datetime64[s]"),
        INSTANTS.dt.to_period("s"),
        ["2022-01-01T08:30:05+09:00", "", "2024-06-15 01:02:03"],
    ],
)
def test_date_parsing_gives_same_instants_in_every_dtype_and_time_zone(values):
    column = make_frame(values).a
    assert Preprocessor().fit(column.to_frame()).kinds_ == {"a": "date"}
    dates, unparsed_tokens = DateFormat().parse(column)
    assert_array_equal(dates, INSTANTS.to_numpy("M8[us]"), strict=True)
    assert unparsed_tokens == []


@pytest.mark.parametrize(
    "values",
    [
        IN_TOKYO.astype(object),
        IN_TOKYO.astype(pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
        ["2022-01-01T08:30:05+09:00", "", "2024-06-15 10:02:03+0900"],
    ],
)
def test_date_features_are_independent_of_dtype(values):
    expected = encode_frame(make_frame(IN_TOKYO))
    assert_features_equal(encode_frame(make_frame(values)), expected)
    assert_features_equal(encode_frame(make_frame(IN_TOKYO), make_frame(values)), expected)


def test_date_parsing_uses_training_format():
    days = [datetime.date(2024, 4, 25), datetime.date(2023, 2, 1)]
    preprocessor = Preprocessor().fit(make_frame(["25/04/2024", "01/02/2023"]))
    expected = encode_frame(make_frame(days))
    for new in (
        make_frame(days),
        make_frame(days, pd.ArrowDtype(pa.date32())),
        make_frame(map(str, days)),
    ):
        assert_features_equal(preprocessor.transform(new), expected)
    assert_features_equal(preprocessor.transform(make_frame(["01/02/2023"])), expected[1:])
    assert not preprocessor.transform(make_frame([np.nan])).numbers.any()
    for invalid in "04/25/2024", "today", 2024:
        with pytest.raises(ValueError, match=f"'a' should hold dates.*{invalid}"):
            preprocessor.transform(make_frame([invalid]))


@pytest.mark.parametrize(
    "values",
    [
        ["31.01.2024", "02.03.2023"],
        ["31.01.24", "02.03.23"],
        ["1/31/24", "3/2/23 12:00 AM"],
        ["2024/01/31", "2 Mar 2023"],
        ["Jan 31 2024", "March 2, 2023"],
        ["31/01/2024 00:00", "02-Mar-23"],
    ],
)
def test_date_parsing_accepts_formatted_text(values, recwarn):
    assert_features_equal(
        encode_frame(make_frame([*values, "NA"])),
        encode_frame(make_frame(["2024-01-31", "2023-03-02", None])),
    )
    expected = [True] if values[0] in ("1/31/24", "31.01.24") else []
    assert ["two-digit years" in str(record.message) for record in recwarn] == expected
