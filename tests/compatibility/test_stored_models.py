"""Model files that the release wrote load, and new graph models keep their keys."""

import json

import numpy as np
import pytest
from golden import (
    FIXTURE_DIRECTORY,
    SMALL_GRAPH_PARAMS,
    SMALL_PLUS_PARAMS,
    load_customers,
    load_expected,
    predict_values,
)
from safetensors import safe_open

from tango_nb import TangoClassifier, TangoRegressor, load_model
from tango_nb.training.fit_data import Budget

pytestmark = pytest.mark.filterwarnings("ignore:Column .* count as missing")
MODEL_DIRECTORY = FIXTURE_DIRECTORY / "model_files"
CUSTOM_BUDGET = Budget("custom", 1, 2, 3, False)
COLUMN_TYPE_OVERRIDES = {"customer": "ignored", "visits": "categorical"}
CASES = {
    "format_1_knn": (TangoClassifier, "DF", SMALL_GRAPH_PARAMS | {"conv": "gat"}, "churn"),
    "format_1_static": (
        TangoRegressor,
        "SE",
        SMALL_GRAPH_PARAMS | {"n_blocks": 2, "conv": "transformer"},
        "spend",
    ),
    "format_2": (TangoClassifier, "plus", SMALL_PLUS_PARAMS, "churn"),
}
GRAPH_CASES = ["format_1_knn", "format_1_static"]  # test_format_4.py has the schema of TANGO+


def load_features():
    return load_customers().drop(columns=["churn", "spend"])


def fit_model(name):
    estimator_type, variant, params, target = CASES[name]
    options = {"budget": CUSTOM_BUDGET, "kinds": COLUMN_TYPE_OVERRIDES, "device": "cpu"}
    model = estimator_type(
        variant, params=params, mixed_precision=False, pipeline="paper", **options
    )
    return model.fit(load_features()[:60], load_customers()[target][:60])


def compute_outputs(model):
    X = load_features()[-8:]
    return {
        "values": predict_values(model, X).tolist(),
        "neighbors": model.neighbors(X, k=2)["neighbor"].tolist(),
        "kinds": model.kinds_,
    }


def read_model_file(path, parse_float=float):
    """Return the header and the tensors, without what the formats store differently."""
    with safe_open(path, "np") as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
        header = json.loads(file.metadata()["tango"], parse_float=parse_float)
    if header.pop("format") >= 3:
        header["known"] = json.loads(tensors.pop("known_rows").tobytes(), parse_float=parse_float)
    header.pop("sha256", None)
    for column in header["columns"]["columns"]:  # hashed since format 4
        column.pop("categories", None)
        column.pop("gaps", None)
    added_prefixes = ("column_quantiles/", "intervals/")
    tensors = {name: tensors[name] for name in tensors if not name.startswith(added_prefixes)}
    return header, tensors


def describe_schema(path):
    """Return the header without its floats, and each tensor's dtype and rank."""
    header, tensors = read_model_file(path, parse_float=lambda _: "float")
    return header, {name: (tensor.dtype, tensor.ndim) for name, tensor in tensors.items()}


def drop_added_keys(actual, expected):
    """Return the JSON value `actual` without the keys that `expected` lacks, at any depth."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: drop_added_keys(actual[key], value) for key, value in expected.items()}
    if isinstance(actual, list) and isinstance(expected, list):
        return [drop_added_keys(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def assert_same_contents(actual, expected):
    np.testing.assert_equal(drop_added_keys(actual[0], expected[0]), expected[0])
    np.testing.assert_equal(actual[1], expected[1])


@pytest.mark.parametrize("name", CASES)
def test_stored_model_gives_the_same_outputs(name):
    model = load_model(MODEL_DIRECTORY / f"{name}.tango")
    actual, expected = compute_outputs(model), load_expected("model_outputs")[name]
    np.testing.assert_allclose(actual.pop("values"), expected.pop("values"), rtol=1e-5)
    assert actual == expected
    assert model.get_params()["budget"] == CUSTOM_BUDGET
    assert model.get_params()["kinds"] == COLUMN_TYPE_OVERRIDES


@pytest.mark.parametrize("name", CASES)
def test_stored_model_is_saved_again_unchanged(name, tmp_path):
    stored_path = MODEL_DIRECTORY / f"{name}.tango"
    load_model(stored_path).save(tmp_path / "model.tango", neighbors=True)
    if name in GRAPH_CASES:
        assert_same_contents(*map(read_model_file, [tmp_path / "model.tango", stored_path]))
    expected = compute_outputs(load_model(stored_path))
    assert compute_outputs(load_model(tmp_path / "model.tango")) == expected


@pytest.mark.parametrize("name", GRAPH_CASES)
def test_new_model_file_has_the_stored_schema(name, tmp_path):
    fit_model(name).save(tmp_path / "model.tango", neighbors=True)
    expected = describe_schema(MODEL_DIRECTORY / f"{name}.tango")
    assert_same_contents(describe_schema(tmp_path / "model.tango"), expected)


@pytest.mark.parametrize("name", CASES)
def test_stored_model_is_saved_again_with_hashed_categories(name, tmp_path):
    stored_path, path = MODEL_DIRECTORY / f"{name}.tango", tmp_path / "model.tango"
    load_model(stored_path).save(path)
    for label in load_customers()["region"].dropna().unique():
        quoted_label = f'\\"{label}\\"'.encode()
        assert quoted_label in stored_path.read_bytes() and quoted_label not in path.read_bytes()
    assert load_model(path).store_training_rows == (name == "format_2")


def test_stored_model_with_rows_is_not_saved_as_one_without(tmp_path):
    model = load_model(MODEL_DIRECTORY / "format_2.tango").set_params(store_training_rows=False)
    with pytest.raises(ValueError, match="refit first"):
        model.save(tmp_path / "model.tango")
