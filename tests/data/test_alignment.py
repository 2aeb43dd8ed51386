"""Input conversion and column matching."""

import numpy as np
import pandas as pd
import pytest
from frame_factories import STRICT_FRAME_MARKS, assert_features_equal, encode_frame

from tango_nb.data.alignment import find_column
from tango_nb.data.files import read_table
from tango_nb.data.preprocessing import Preprocessor

pytestmark = STRICT_FRAME_MARKS


def test_alignment_matches_frames_by_name():
    X = pd.DataFrame({"a": [1, 2], "b": [5, 3], 7: ["x", "y"]})
    preprocessor = Preprocessor().fit(X)
    assert_features_equal(
        preprocessor.transform(X[[7, "b", "a"]].assign(extra=[[], []])), encode_frame(X)
    )
    with pytest.raises(ValueError, match="lacks 'b'"):
        preprocessor.transform(X.drop(columns="b"))
    for call in preprocessor.transform, Preprocessor().fit:
        with pytest.raises(ValueError, match="several columns named 'a'"):
            call(X[["a", "b", 7, "a"]])
    with pytest.warns(UserWarning, match="no column names"):
        assert_features_equal(preprocessor.transform(X.to_numpy()), encode_frame(X))


def test_alignment_matches_arrays_and_lists_by_position():
    rows = [[1, "x"], [2.5, np.nan], [None, "y"]]
    for X in rows, np.array(rows, object):
        assert_features_equal(encode_frame(X), encode_frame(pd.DataFrame(rows)))
    X = np.arange(6, dtype=np.float32).reshape(3, 2)
    X.flags.writeable = False
    assert_features_equal(
        encode_frame(X, pd.DataFrame(X, columns=["p", "q"])), encode_frame(X.astype(int))
    )
    with pytest.raises(ValueError, match="X has 1 features"):
        encode_frame(X, X[:, :1])


def test_find_column_rejects_duplicate_name_only_if_requested(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,b\n1,2,3\n")
    frame = read_table(tmp_path / "t.csv")
    assert find_column(frame, "A") == "a"
    with pytest.raises(ValueError, match="Several columns are named 'b'"):
        find_column(frame, "b")
