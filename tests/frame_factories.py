"""Frames, files and assertions for the tests of parsing, preprocessing and user data."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tango_nb.data.preprocessing import Preprocessor

# Any unexpected warning fails the test. Hypothesis inspects every loaded module, which makes one
# of TabPFN's warn.
STRICT_FRAME_MARKS = [
    pytest.mark.frames,
    pytest.mark.filterwarnings("error", "ignore:Importing from"),
]
ARROW_STRING = pd.ArrowDtype(pa.string())


def make_frame(values, dtype=None):
    return pd.DataFrame({"a": pd.Series(values, dtype=dtype)})


def encode_frame(X_train, X_new=None):
    return Preprocessor().fit(X_train).transform(X_train if X_new is None else X_new)


def assert_features_equal(actual, expected):
    assert_array_equal(actual.numbers, expected.numbers, strict=True)
    assert_array_equal(actual.codes, expected.codes, strict=True)


def make_customer_frame(row_count=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{i:03}" for i in range(row_count)],
            "family": np.arange(row_count) // 4,
            "Monthly Bill": rng.uniform(10, 3000, row_count).round(2),
            "branch": rng.choice(["007", "7.0", "12"], row_count),
            "joined": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(rng.integers(700, size=row_count), "D"),
            "churn": rng.choice(["=yes", "no"], row_count),
        }
    )


def write_german_csv(frame, path):
    frame.to_csv(path, sep=";", decimal=",", date_format="%d/%m/%Y", index=False)
    return path
