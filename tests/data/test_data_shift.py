"""New rows that suggest a mistake warn, and ordinary new rows don't."""

import numpy as np
import pandas as pd
import pytest

from tango_nb import XGBoostClassifier
from tango_nb.data.data_shift import DataShiftWarning
from tango_nb.data.preprocessing import Preprocessor

pytestmark = [pytest.mark.frames, pytest.mark.filterwarnings("error::UserWarning")]


def make_calls(row_count, seed, start="2023-01-01"):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "minutes": rng.uniform(10, 60, row_count),
            "revenue": rng.lognormal(3, 2, row_count),
            "discount": np.where(rng.random(row_count) < 0.9, np.nan, 5),
            "member": rng.choice(["yes", "no"], row_count),
            "city": [f"city {rank}" for rank in rng.zipf(1.5, row_count)],
            "day": pd.Timestamp(start) + pd.to_timedelta(rng.integers(90, size=row_count), "D"),
        }
    )


@pytest.fixture(scope="module")
def model():
    X = make_calls(500, seed=0)
    return XGBoostClassifier(max_epochs=5).fit(X, (X["member"] == "yes") & (X["minutes"] > 20))


@pytest.mark.parametrize("row_count", [1, 5, 50, 2000])
def test_ordinary_later_rows_do_not_warn(model, row_count):
    for seed in range(1, 6):
        assert len(model.predict(make_calls(row_count, seed, start="2027-01-01"))) == row_count


def test_rare_new_category_does_not_warn(model):
    X = make_calls(2000, seed=1)
    X.loc[:2, "member"] = "former"
    assert len(model.predict(X)) == 2000


@pytest.mark.parametrize("spelling", ["Yes", "YES", " yes", "yes\xa0"])
def test_category_matches_ignoring_case_and_padding(model, spelling):
    X = make_calls(50, seed=1)
    expected = model.predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(X.replace("yes", spelling)), expected)


def test_category_that_matches_several_stays_unseen():
    preprocessor = Preprocessor().fit(pd.DataFrame({"unit": ["mW", "MW"]}))
    codes = preprocessor.transform(pd.DataFrame({"unit": ["mw", " MW", "mW "]})).codes
    assert codes[:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("member", lambda column: column.replace("yes", "y"), "unseen in training.*'y'"),
        ("city", lambda column: column.str.replace("city", "town"), "unseen in training"),
        ("member", lambda column: None, "No row has a value"),
        ("minutes", lambda column: np.nan, "No row has a value"),
        ("day", lambda column: pd.NaT, "No row has a value"),
        ("minutes", lambda column: column * 60, "far outside"),
        ("minutes", lambda column: column / 60, "far outside"),
        ("minutes", lambda column: column.mask(column.index == 7, 1e9), "far outside"),
        ("day", lambda column: column - pd.DateOffset(years=100), "far outside"),
    ],
)
def test_shifted_column_warns(model, name, change, message):
    X = make_calls(100, seed=1)
    with pytest.warns(DataShiftWarning, match=message) as records:
        model.predict(X.assign(**{name: change(X[name])}))
    assert [repr(name) in str(record.message) for record in records] == [True]
