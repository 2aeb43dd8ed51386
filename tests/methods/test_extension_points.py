"""The guide's custom layer, graph and backbone work in the estimators and in the benchmark."""

import json
import pickle
import re
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from factories import make_dataset, make_estimator
from sklearn.base import clone

from tango_nb import TangoClassifier, load_model
from tango_nb.benchmark.jobs import Run
from tango_nb.training.head import VARIANTS
from tango_nb.training.search import Setting

GUIDE_PATH = Path(__file__).parents[2] / "nbs" / "guides" / "own_method.ipynb"


def read_guide_modules():
    "Return the source of each `%%writefile` cell by module name."
    sources = ("".join(cell["source"]) for cell in json.loads(GUIDE_PATH.read_bytes())["cells"])
    matches = (re.match(r"%%writefile (\w+)\.py\n(.*)", source, re.DOTALL) for source in sources)
    return dict(match.groups() for match in matches if match)


@pytest.fixture(autouse=True)
def install_guide_modules(tmp_path, monkeypatch):
    modules = read_guide_modules()
    for name, source in modules.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in modules:
        sys.modules.pop(name, None)


def make_mlp_estimator(variant, **arguments):
    params = {"lr": 0.01, "lr_gnn": 0.01, "width": 16, "d_out": 8, "hidden_channels": 16}
    backbone = import_module("mlp").MLP_BACKBONE
    return TangoClassifier(variant, backbone=backbone, params=params, **arguments)


def test_guide_modules_use_no_private_name():
    modules = read_guide_modules()
    assert modules.keys() == {"forest", "sage", "feature_knn", "mlp"}
    assert not re.findall(r"\b_[a-zA-Z]\w*", "\n".join(modules.values()))


@pytest.mark.parametrize("dataset", ["sklearn:wine", "sklearn:diabetes"])
@pytest.mark.parametrize(
    "method, dependencies, expected_param",
    [
        ("sklearn.ensemble:RandomForest", [], "n_estimators"),
        ("forest:Forest", [], "min_samples_leaf"),
        ("sage:Sage", ["ft_transformer"], "SAGEConv"),
        ("feature_knn:FeatureKNN", ["ft_transformer"], "top_k"),
        ("mlp:MLPTango", ["mlp:MLP"], "width"),
    ],
)
def test_extension_runs_in_the_benchmark(dataset, method, dependencies, expected_param, tmp_path):
    results = Run(dataset, method, budget="smoke", device="cpu", output_dir=tmp_path).frame()
    assert list(results["method"]) == [*dependencies, method]
    assert set(results["status"]) == {"ok"}, list(results["reason"])
    assert expected_param in results["params"].iloc[-1]


@pytest.mark.parametrize("variant", VARIANTS)
def test_custom_backbone_learns_and_round_trips_through_a_model_file(variant, tmp_path):
    X, y = make_dataset()
    model = clone(make_mlp_estimator(variant, max_epochs=30)).fit(X, y)
    assert type(model.model_.network.backbone).__name__ == "MLPEncoder"
    assert model.score(*make_dataset(seed=1)) > 0.85
    model.save(tmp_path / "model.tango")
    loaded = load_model(tmp_path / "model.tango", backbone=model.backbone)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    loaded.save(tmp_path / "copy.tango")
    for backbone in None, replace(model.backbone, name="other"):
        with pytest.raises(ValueError, match="backbone.*'mlp'"):
            load_model(tmp_path / "copy.tango", backbone=backbone)


def test_backbone_cannot_reuse_a_head_hyperparameter_name():
    model = make_mlp_estimator("SF")
    search_space = model.backbone.search_space | {"dropout": Setting(0.1)}
    model.set_params(backbone=replace(model.backbone, search_space=search_space))
    with pytest.raises(ValueError, match="'dropout'.*hyperparameters of the head"):
        model.fit(*make_dataset())


@pytest.mark.parametrize("variant", ["SF", "DE"])
def test_custom_graph_learns_and_is_stored_only_by_pickle(variant, tmp_path):
    X, y = make_dataset()
    module = import_module("feature_knn")
    arguments = {"params": {"lr_gnn": 0.02}, "make_graph_builder": module.make_graph_builder}
    model = make_estimator(variant, max_epochs=30, **arguments).fit(X, y)
    assert model.model_.graph_state.build_edges.func is module.build_edges
    assert model.score(*make_dataset(seed=1)) > 0.8
    expected = model.predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X[:1]), expected[:1], atol=1e-6)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    with pytest.raises(ValueError, match="pickle"):
        model.save(tmp_path / "model.tango")
