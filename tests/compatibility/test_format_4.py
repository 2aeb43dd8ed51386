"""Format 4 files keep loading, with the same outputs. Never regenerate them."""

import json

import numpy as np
import pytest
from golden import FIXTURE_DIRECTORY, load_customers, predict_values

from tango_nb import load_model
from tango_nb.utils.tensor_files import read_tensor_file

pytestmark = pytest.mark.filterwarnings("ignore::tango_nb.data.data_shift.DataShiftWarning")
FORMAT_4_DIRECTORY = FIXTURE_DIRECTORY / "format_4"
NAMES = ["plus_classifier", "plus_regressor", "plus_exact", "sf_regressor"]


def compute_outputs(model):
    X = load_customers().drop(columns=["churn", "spend"])[-8:]
    X["plan"] = " " + X["plan"].str.upper()  # matched through the hashed lookup keys
    outputs = {
        "values": predict_values(model, X),
        "codes": model.preprocessor_.transform(X).codes,
        "column_quantiles": model.column_quantiles_.numbers[[0, -1]],
    }
    if model.task == "regression":
        outputs["intervals"] = model.predict_interval(X, 0.8)
    return {name: values.tolist() for name, values in outputs.items()}


@pytest.mark.parametrize("name", NAMES)
def test_format_4_fixture_gives_the_stored_outputs(name):
    model = load_model(FORMAT_4_DIRECTORY / f"{name}.tango")
    actual = compute_outputs(model)
    expected = json.loads((FORMAT_4_DIRECTORY / "expected.json").read_text())[name]
    assert actual.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(actual[key], values, rtol=1e-5)
    assert model.store_training_rows == (name == "plus_exact")


@pytest.mark.parametrize("name", NAMES)
def test_format_4_fixture_is_saved_again_unchanged(name, tmp_path):
    load_model(FORMAT_4_DIRECTORY / f"{name}.tango").save(tmp_path / "model.tango")
    header, tensors = read_tensor_file(tmp_path / "model.tango")
    expected_header, expected_tensors = read_tensor_file(FORMAT_4_DIRECTORY / f"{name}.tango")
    assert header | {"checksum": None} == expected_header | {"checksum": None}
    assert tensors.keys() == expected_tensors.keys()
    assert all(tensor.equal(expected_tensors[key]) for key, tensor in tensors.items())
