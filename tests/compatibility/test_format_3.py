"""Format 3 files keep loading, with the same outputs. Never regenerate them."""

import json

import numpy as np
import pytest
from golden import FIXTURE_DIRECTORY, load_customers, predict_values

from tango_nb import load_model

pytestmark = pytest.mark.filterwarnings("ignore:Column ")
FORMAT_3_DIRECTORY = FIXTURE_DIRECTORY / "format_3"


def compute_outputs(model):
    X = load_customers().drop(columns=["churn", "spend"])[-8:]
    return {
        "values": predict_values(model, X).tolist(),
        "neighbors": model.neighbors(X, k=2)["neighbor"].tolist(),
        "features": model.preprocessor_.continuous_,
    }


@pytest.mark.parametrize(
    "name", ["plus_classifier", "plus_regressor", "sf_regressor", "df_classifier"]
)
def test_format_3_fixture_gives_the_stored_outputs(name):
    model = load_model(FORMAT_3_DIRECTORY / f"{name}.tango")
    actual = compute_outputs(model)
    expected = json.loads((FORMAT_3_DIRECTORY / "expected.json").read_text())[name]
    np.testing.assert_allclose(actual.pop("values"), expected.pop("values"), rtol=1e-5)
    assert actual == expected and model.pipeline == "default"
