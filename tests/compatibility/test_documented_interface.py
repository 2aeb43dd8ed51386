"""The names and the example code in the release's documentation still work."""

import inspect
import json
import shlex
from importlib import import_module
from operator import attrgetter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from golden import FIXTURE_DIRECTORY, install_guide_modules, load_customers

import tango_nb
from tango_nb import TangoClassifier, load_dataset, load_model, read_table
from tango_nb.benchmark.jobs import Run
from tango_nb.cli import main
from tango_nb.training.search import BUDGETS

# {module: {name: its leading parameters, in order}}
DOCUMENTED_NAMES = json.loads((FIXTURE_DIRECTORY / "guide" / "documented_names.json").read_text())
COMMON_PARAMETERS = "budget metric params max_epochs patience kinds device random_state verbose"
ESTIMATOR_PARAMETERS = {
    "Tango": f"{COMMON_PARAMETERS} mixed_precision memory_gib variant",
    "FTTransformer": f"{COMMON_PARAMETERS} mixed_precision memory_gib",
    **dict.fromkeys(["XGBoost", "CatBoost", "BaggedXGBoost", "BaggedCatBoost"], COMMON_PARAMETERS),
}
METHOD_PARAMETERS = {
    "fit": "X y X_val y_val groups journal base X_unlabelled",
    "neighbors": "X k",
    "explain": "row k ax",
    "draw_graph": "X y ax",
    "save": "path neighbors",
    "space": "task",
}
COMMAND_OPTIONS = {
    "": "version",
    "run": "methods budget seed device output-dir jobs scheduler dry-run",
    "datasets": "download archive",
    "report": "output-dir with methods budget publish",
    "fit": "target out task drop categorical group variant budget metric param max-epochs patience "
    "device memory-gib seed neighbors sheet sep encoding decimal day-first month-first",
    "predict": "out keep device sheet sep encoding",
}


def invoke_cli(command):
    result = CliRunner().invoke(main, shlex.split(command))
    assert result.exit_code == 0, result.output
    return result.output


def assert_leading_parameters(function, expected):
    assert list(inspect.signature(function).parameters)[: len(expected.split())] == expected.split()


@pytest.mark.parametrize("module_name", DOCUMENTED_NAMES)
def test_module_has_its_documented_names(module_name):
    for name, parameters in DOCUMENTED_NAMES[module_name].items():
        value = attrgetter(name)(import_module(module_name))
        assert value is not None
        if parameters:
            assert_leading_parameters(value, parameters)


@pytest.mark.parametrize("suffix", ["Classifier", "Regressor"])
@pytest.mark.parametrize("prefix", ESTIMATOR_PARAMETERS)
def test_estimator_has_its_documented_parameters(prefix, suffix):
    assert prefix + suffix in dir(tango_nb)
    estimator = getattr(tango_nb, prefix + suffix)()
    assert estimator.get_params().keys() >= set(ESTIMATOR_PARAMETERS[prefix].split())


@pytest.mark.parametrize("name", METHOD_PARAMETERS)
def test_method_has_its_documented_parameters(name):
    assert_leading_parameters(getattr(TangoClassifier("SF"), name), METHOD_PARAMETERS[name])


@pytest.mark.parametrize("command", COMMAND_OPTIONS)
def test_command_has_its_documented_options(command):
    words = invoke_cli(f"{command} --help").replace(",", " ").split()
    assert {f"--{option}" for option in COMMAND_OPTIONS[command].split()} <= set(words)


def test_budgets_and_datasets_have_their_documented_attributes():
    expected = {"name": "paper", "trials": 100, "patience": 50, "max_epochs": 500}
    assert vars(BUDGETS["paper"]).items() >= expected.items()
    dataset = load_dataset("sklearn:diabetes", seed=42)
    assert dataset.task == "regression"
    assert len(dataset.train) + len(dataset.validation) + len(dataset.test) == len(dataset.X)
    np.testing.assert_array_equal(dataset.target_transform.transform(dataset.y), dataset.y)


@pytest.mark.parametrize(
    "dataset, method, expected_param",
    [
        ("sklearn:wine", "forest:Forest", "min_samples_leaf"),
        ("sklearn:diabetes", "forest:Forest", "min_samples_leaf"),
        ("sklearn:wine", "sage:Sage", "SAGEConv"),
    ],
)
def test_guide_method_runs(dataset, method, expected_param, tmp_path):
    with install_guide_modules(tmp_path):
        rows = Run(dataset, method, budget="smoke", device="cpu").frame()
    assert set(rows["status"]) == {"ok"}, list(rows["reason"])
    assert expected_param in rows["params"].iloc[-1]
    assert (tmp_path / "outputs" / "local" / "results.csv").exists()


@pytest.mark.filterwarnings("ignore:Ignoring")
def test_guide_commands_fit_and_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = load_customers().drop(columns="spend")
    frame[:-3].to_csv("customers.csv", index=False)
    frame[-3:].drop(columns="churn").to_csv("new.csv", index=False)
    invoke_cli("fit customers.csv --target churn --out churn.tango --max-epochs 2")
    invoke_cli("predict churn.tango new.csv --keep customer --out predictions.csv")
    predictions = pd.read_csv("predictions.csv")
    assert list(predictions) == ["customer", "prediction", "probability_no", "probability_yes"]
    assert len(predictions) == 3


@pytest.mark.filterwarnings("ignore:Column .* count as missing")
def test_guide_estimator_calls(tmp_path):
    frame = read_table(FIXTURE_DIRECTORY / "customers.csv")
    X, y = frame.drop(columns=["churn", "spend"]), frame["churn"]
    model = TangoClassifier(kinds={"customer": "ignored"}, max_epochs=2).fit(X, y)
    assert set(model.kinds_.values()) == {"continuous", "categorical", "date", "ignored"}
    assert list(model.classes_) == ["no", "yes"]
    assert model.out_of_fold_.shape == (len(X), 2)
    assert model.score(X, y) == np.mean(model.predict(X) == y)
    for name in ("model_", "params_", "history_", "preprocessor_", "threshold_"):
        assert getattr(model, name) is not None
    columns = list(model.neighbors(X[:2], k=3))
    assert columns == ["row", "rank", "neighbor", "similarity", "target"]
    ax = model.explain(X.iloc[[0]])
    plt.close(ax.figure)
    assert ax.texts
    model.save(tmp_path / "model.tango")
    actual = load_model(tmp_path / "model.tango").predict_proba(X)
    np.testing.assert_array_equal(actual, model.predict_proba(X))
