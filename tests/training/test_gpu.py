"""Tests that need a CUDA GPU."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from unittest import mock

import numpy as np
import pytest
import torch
from factories import make_dataset, make_estimator

from tango_nb import CatBoostClassifier, TangoClassifier, TangoRegressor, load_model
from tango_nb.methods.tango import VARIANTS
from tango_nb.models.head import PAPER_CONVS
from tango_nb.training.cuda_graphs import CUDAGraphRunner
from tango_nb.training.modules import GraphTrainingModule

from torch_geometric.nn import SAGEConv

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
HIGH_LR = {"lr": 0.02, "lr_gnn": 0.02}


def predict_values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def assert_same_predictions(actual_model, expected_model, X):
    errors = abs(predict_values(actual_model, X) - predict_values(expected_model, X))
    assert np.median(errors) < 1e-4


@pytest.mark.filterwarnings("ignore::tango_nb.training.modules.SampledWarning")
@pytest.mark.parametrize(
    "variant, conv, memory_gib",
    [
        *product(VARIANTS, PAPER_CONVS, [None]),
        *product(["SF", "DF"], PAPER_CONVS, [2e-4]),
        *product(["SE", "DE"], ["gcn"], [2e-4]),
    ],
)
def test_variant_learns_and_predicts_as_on_a_cpu(variant, conv, memory_gib, tmp_path):
    params = HIGH_LR | {"conv": conv, "n_blocks": 2}
    max_epochs = 5 if memory_gib else 12
    model = make_estimator(variant, max_epochs=max_epochs, params=params, memory_gib=memory_gib)
    facts = model.fit(*make_dataset(600)).model_.facts
    assert facts["device"] == "cuda" and facts["precision"] != "fp32"
    assert facts["sampled"] == ("subgraphs" if memory_gib else "no")
    X_test, y_test = make_dataset(70_000, seed=1)
    assert model.score(X_test, y_test) > 0.85
    model.save(tmp_path / "model.tango")
    assert_same_predictions(load_model(tmp_path / "model.tango"), model, X_test[:500])


@pytest.mark.parametrize("estimator_class", [TangoClassifier, TangoRegressor])
def test_plus_learns_and_predicts_as_on_a_cpu(estimator_class, tmp_path):
    X, y = make_dataset(5000)
    X_test, y_test = make_dataset(70_000, seed=1)
    model = estimator_class(max_epochs=20).fit(X, y == "yes")
    assert model.model_.facts["device"] == "cuda" and model.score(X_test, y_test == "yes") > 0.9
    assert model.neighbors(X[:3], k=1)["neighbor"].tolist() == [0, 1, 2]
    model.save(tmp_path / "model.tango")
    for device in "cpu", "cuda":
        assert_same_predictions(load_model(tmp_path / "model.tango", device), model, X_test[:500])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_catboost_learns(n_classes):
    X, y = make_dataset(600)
    y = y if n_classes == 2 else np.where(X["b"] > 1, "maybe", y)
    model = CatBoostClassifier(device="cuda").fit(X, y)
    assert model.model_.facts["device"] == "cuda:0" and model.score(X, y) > 0.9


def fit_curves(variant, params=()):
    "Dropout is on, the batches have two sizes, and DE's graph is rebuilt twice."
    model = make_estimator(variant, max_epochs=12, params=params, mixed_precision=False)
    model.fit(*make_dataset(601))
    assert model.model_.facts["sampled"] == "no"
    return list(model.model_.curve.values())


@pytest.mark.parametrize(
    "variant, params",
    [("plus", {})]
    + [(variant, {"conv": conv}) for variant in ("SF", "DE") for conv in PAPER_CONVS]
    + [("SE", {"n_blocks": 2}), ("DF", {"loss": "focal"})],
    ids=str,
)
def test_graph_replay_matches_eager_losses(variant, params):
    original = CUDAGraphRunner._capture
    with mock.patch.object(CUDAGraphRunner, "_capture", autospec=True) as capture:
        capture.side_effect = original
        actual = fit_curves(variant, params)
    assert capture.call_count >= 4
    with mock.patch.object(CUDAGraphRunner, "set_capture_key"):
        np.testing.assert_allclose(actual, fit_curves(variant, params), rtol=2e-3)


@pytest.mark.parametrize("variant", ["SE", "DE"])
def test_float16_training_learns(variant):
    "A GPU without bfloat16 uses float16."
    X, y = make_dataset(600)
    model = make_estimator(variant, max_epochs=20, params=HIGH_LR)
    with mock.patch("torch.cuda.get_device_capability", return_value=(7, 5)):
        model.fit(X, y)
    assert model.model_.facts["precision"] == "fp16" and model.score(X, y) > 0.85


@pytest.mark.parametrize("method_name", ["forward_train", "forward_validation"])
def test_out_of_memory_in_capture_leaves_the_losses_unchanged(method_name):
    original = getattr(GraphTrainingModule, method_name)
    failures = []

    def exhaust_memory_in_capture(*arguments):
        result = original(*arguments)
        if torch.cuda.is_current_stream_capturing():
            failures.append(method_name)
            torch.empty(2**42, device="cuda")
        return result

    with mock.patch.object(GraphTrainingModule, method_name, exhaust_memory_in_capture):
        actual = fit_curves("DE")
    assert failures == [method_name]
    np.testing.assert_allclose(actual, fit_curves("DE"), rtol=2e-3)


def test_repeated_fits_do_not_grow_reserved_memory():
    reserved_bytes = []
    for _ in range(6):
        make_estimator("DE", max_epochs=12).fit(*make_dataset(600))
        reserved_bytes.append(torch.cuda.memory_reserved())
    assert reserved_bytes[-1] <= reserved_bytes[1] + 2**22


def test_fits_in_threads_learn():
    X, y = make_dataset(600)
    models = [make_estimator(max_epochs=12, params=HIGH_LR) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert min(pool.map(lambda model: model.fit(X, y).score(X, y), models)) > 0.85


def test_pyg_layer_learns():
    X, y = make_dataset(600)
    model = make_estimator(max_epochs=12, params=HIGH_LR | {"conv": SAGEConv})
    assert model.fit(X, y).score(X, y) > 0.85
