"""Cached measurements resume, and are redone when their fingerprint changes."""

import pandas as pd
import pytest

from tango_nb.benchmark.measure import grid, measure

CASES = grid(n=[1, 2])


def make_function(factor):
    return lambda n: {"value": factor * n}


def fail_if_called(n):
    pytest.fail(f"case n={n} was measured again")


def test_measure_returns_an_empty_frame_for_no_cases(tmp_path):
    assert measure(tmp_path / "a.csv", fail_if_called, []).empty


@pytest.mark.parametrize("digest", ["abc", "000123456789", "123456789e12"])
def test_measure_reuses_rows_with_the_current_fingerprint(tmp_path, digest):
    expected = measure(tmp_path / "a.csv", make_function(10), CASES, lambda n: digest)
    actual = measure(tmp_path / "a.csv", fail_if_called, CASES, lambda n: digest)
    pd.testing.assert_frame_equal(actual, expected)
    assert list(actual) == ["n", "value"]


def test_measure_redoes_only_rows_whose_fingerprint_differs(tmp_path):
    path = tmp_path / "a.csv"
    measure(path, make_function(10), CASES, lambda n: "old")
    with pytest.warns(UserWarning, match=r"1 row\(s\).*a\.superseded\.csv"):
        results = measure(path, make_function(100), CASES, lambda n: "new" if n == 2 else "old")
    assert results.value.tolist() == [10, 200]
    assert path.read_text().split() == ["n,value,fingerprint", "1,10,old", "2,200,new"]
    assert pd.read_csv(tmp_path / "a.superseded.csv").values.tolist() == [[2, 20, "old"]]


def test_measure_archives_requested_rows_without_a_fingerprint(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("n,value\n1,10\n3,30\n")
    with pytest.warns(UserWarning, match="missing or outdated fingerprint"):
        results = measure(path, make_function(100), CASES, lambda n: "new")
    assert results.value.tolist() == [100, 200]
    assert pd.read_csv(path).value.tolist() == [30, 100, 200]
    assert pd.read_csv(tmp_path / "a.superseded.csv").values.tolist() == [[1, 10]]


def test_measure_without_a_fingerprint_reuses_rows_and_keeps_stored_fingerprints(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("n,value,fingerprint\n1,10,old\n")
    assert measure(path, make_function(100), CASES).value.tolist() == [10, 200]
    assert path.read_text().split() == ["n,value,fingerprint", "1,10,old", "2,200,"]
