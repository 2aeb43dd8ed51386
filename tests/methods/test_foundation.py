"""The foundation-model adapters on the real AutoGluon, with tiny random checkpoints, offline."""

import hashlib
import pickle
import random
import socket
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

from tango_nb.methods import foundation
from tango_nb.methods.base import Regressor
from tango_nb.methods.foundation import (
    Mitra,
    MitraClassifier,
    MitraRegressor,
    TabICL,
    TabICLClassifier,
    TabPFN,
    TabPFNClassifier,
    TabPFNRegressor,
)
from tango_nb.training.search import derive_trial_seed
from tango_nb.utils.errors import UnavailableError

pytestmark = [
    pytest.mark.foundation,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.pin_memory"),
]


@pytest.fixture(autouse=True)
def block_network(monkeypatch):
    "Block every connection attempt, and fail even if a library suppresses the error."
    attempts = []

    def reject_connection(*args, **kwargs):
        attempts.append(args)
        raise OSError("no network in tests")

    monkeypatch.setattr(socket.socket, "connect", reject_connection)
    monkeypatch.setattr(socket, "getaddrinfo", reject_connection)
    monkeypatch.delenv("TANGO_WEIGHTS", raising=False)
    yield
    assert not attempts


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    "A weights directory with the same layout as the published checkpoints."
    pytest.importorskip("autogluon.tabular", reason="needs the `foundation` extra")
    from autogluon.tabular.models.mitra._internal.models.tab2d import Tab2D
    from tabicl._model.tabicl import TabICL as TabICLNetwork
    from tabpfn.architectures import tabpfn_v2

    directory = tmp_path_factory.mktemp("weights")
    generator = torch.Generator().manual_seed(0)

    def randomize_weights(network):  # a new network's constant output would hide row order bugs
        for parameter in network.parameters():
            torch.nn.init.normal_(parameter, std=0.2, generator=generator)
        return network

    def save_checkpoint(checkpoint, config, state):
        (directory / checkpoint).parent.mkdir(parents=True)
        torch.save({"config": config, "state_dict": state}, directory / checkpoint)

    for task, width in [("classification", 10), ("regression", 0)]:
        config = dict(emsize=32, nlayers=1, nhead=2, max_num_classes=width, num_buckets=20)
        network = tabpfn_v2.get_architecture(
            tabpfn_v2.TabPFNV2Config(**config), cache_trainset_representation=False
        )
        state = randomize_weights(network).state_dict()
        if task == "regression":
            state["criterion.borders"] = torch.linspace(-4, 4, 21)
            state["criterion.losses_per_bucket"] = torch.zeros(20)
        save_checkpoint(TabPFN.checkpoints[task], config, state)
        network = Tab2D(32, width or 1, 1, 2, task.upper(), False, "", device="cpu")
        randomize_weights(network).save_pretrained(
            str((directory / Mitra.checkpoints[task]).parent)
        )

    config = {"embed_dim": 16}
    for stage in ("col", "row", "icl"):
        config |= {f"{stage}_num_blocks": 1, f"{stage}_nhead": 2}
    state = randomize_weights(TabICLNetwork(**config)).state_dict()
    save_checkpoint(TabICL.checkpoints["classification"], config, state)
    return directory


def make_frame(n=90):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n)})
    X["color"] = rng.choice(["red", "green", "blue", None], n)
    return X


def predict_values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def get_global_state():
    numpy = np.random.get_state()
    torch_state = torch.get_rng_state().tolist(), torch.get_num_threads()
    return random.getstate(), numpy[1].tolist(), numpy[2], torch_state


@pytest.mark.parametrize(
    "estimator_class",
    [TabPFNClassifier, TabPFNRegressor, TabICLClassifier, MitraClassifier, MitraRegressor],
)
def test_zero_shot_fit_is_reproducible_and_has_no_side_effects(
    estimator_class, weights, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    X = make_frame()
    is_classifier = estimator_class.task == "classification"
    y = np.where(X.a > 0.5, "yes", "no") if is_classifier else X.a + 1000
    before = get_global_state()
    metric = "macro_f1" if is_classifier else None
    model = estimator_class(budget="paper", metric=metric, weights=weights, device="cpu").fit(X, y)
    output = predict_values(model, X)
    assert get_global_state() == before
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not list(tmp_path.glob("Autogluon*"))

    assert len(model.history_) == 1  # for any budget
    checkpoint = estimator_class.checkpoints[estimator_class.task]
    digest = hashlib.sha256((weights / checkpoint).read_bytes()).hexdigest()[:16]
    assert model.params_ == {"checkpoint": checkpoint, "sha256": digest}
    if is_classifier:
        np.testing.assert_allclose(output.sum(axis=1), 1)
        expected = np.where(output[:, 1] > model.threshold_, "yes", "no")
        assert (model.predict(X) == expected).mean() > 0.9
    else:
        assert abs(output.mean() - 1000) < 10

    signal = output[:, 1] if is_classifier else output
    reversed_output = predict_values(pickle.loads(pickle.dumps(model)), X[::-1])[::-1]
    assert (
        np.corrcoef(signal, reversed_output[:, 1] if is_classifier else reversed_output)[0, 1]
        > 0.95
    )
    np.testing.assert_array_equal(predict_values(clone(model).fit(X, y), X), output)


@pytest.mark.parametrize("estimator_class", [TabPFNClassifier, TabICLClassifier, MitraClassifier])
@pytest.mark.parametrize("train_classes", [[0, 2], [0, 2, 3]])
def test_classifier_supports_rare_and_validation_only_classes(
    estimator_class, train_classes, weights, monkeypatch
):
    monkeypatch.setenv("TANGO_WEIGHTS", str(weights))
    X = make_frame(60)
    y = np.resize(train_classes[:-1], 60)
    y[0] = train_classes[-1]  # a class of one row
    model = estimator_class(device="cpu").fit(X, y, X[:3], [0, 1, 2])
    probabilities = model.predict_proba(X)
    assert (probabilities[:, 1] == 0).all() and (probabilities[:, train_classes] > 0).all()


@pytest.mark.parametrize("estimator_class", [TabPFNClassifier, TabICLClassifier, MitraClassifier])
def test_random_state_reaches_the_library(estimator_class, weights):
    X = make_frame(40)
    model = estimator_class(weights=weights, device="cpu", random_state=7).fit(X, X.a > 0)
    (autogluon_model,) = model.model_.predictor._trainer.models.values()
    library_params = autogluon_model.model.get_params()
    assert library_params[estimator_class.seed_parameter] == derive_trial_seed(7, 0)
    if estimator_class is TabICLClassifier:
        assert library_params["n_estimators"] == 32 and "v1.1" in library_params["model_path"]


def test_mitra_context_exceeds_both_row_limits(weights, monkeypatch):
    from autogluon.tabular.models.mitra._internal.models.tab2d import Tab2D

    context_sizes = []

    def forward(self, x_support, y_support, x_query, *padding):  # attention this long is slow
        context_sizes.append(x_support.shape[1])
        return torch.zeros(1, x_query.shape[1])

    monkeypatch.setattr(Tab2D, "forward", forward)
    X = make_frame(10_050)
    model = MitraRegressor(weights=weights, device="cpu").fit(X, X.a, X[:5], X.a[:5])
    assert set(context_sizes) == {10_050} and model.model_.facts["sampled"] == "no"


def test_mitra_reports_a_context_reduced_after_out_of_memory(weights, monkeypatch):
    from autogluon.tabular.models.mitra._internal.models.tab2d import Tab2D
    from autogluon.tabular.models.mitra.sklearn_interface import MitraBase

    def forward(self, x_support, y_support, x_query, *padding):
        if x_support.shape[1] > 4096:
            raise torch.cuda.OutOfMemoryError
        return torch.zeros(1, x_query.shape[1])

    monkeypatch.setattr(Tab2D, "forward", forward)
    create_config = MitraBase._create_config
    X = make_frame(5000)
    model = MitraRegressor(weights=weights, device="cpu").fit(X, X.a, X[:5], X.a[:5])
    assert model.model_.facts["sampled"] == "context"
    assert MitraBase._create_config is create_config


def test_only_tabicl_supports_twelve_classes(weights):
    X = make_frame(96)
    y = np.arange(96) % 12
    for estimator_class in (TabPFNClassifier, MitraClassifier):
        with pytest.raises(UnavailableError, match="Not applicable.*10 classes.*12"):
            estimator_class(weights=weights).fit(X, y)
    assert TabICLClassifier(weights=weights).fit(X, y).predict_proba(X).shape == (96, 12)


def test_tabicl_rejects_regression():
    class TabICLRegressor(Regressor, TabICL): ...

    with pytest.raises(UnavailableError, match="Not applicable.*regression"):
        TabICLRegressor().fit(make_frame(), make_frame().a)


def test_missing_extra_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "autogluon", None)
    with pytest.raises(
        UnavailableError, match="Python 3.13.*make foundation.*pip install 'autogluon.*restart"
    ):
        MitraRegressor().fit(make_frame(), make_frame().a)


def test_install_command_matches_the_extra():
    settings = (Path(__file__).parents[2] / "settings.ini").read_text()
    assert all(
        requirement in settings for requirement in foundation.INSTALL_COMMAND.split("'")[1::2]
    )


@pytest.mark.parametrize("estimator_class", [TabPFNClassifier, TabICLClassifier, MitraClassifier])
def test_missing_weights_error_gives_the_download_command(
    estimator_class, weights, tmp_path, monkeypatch
):
    X = make_frame()
    y = np.arange(90) % 2
    monkeypatch.setenv("TANGO_WEIGHTS", str(weights))  # the argument takes precedence
    with pytest.raises(UnavailableError, match="hf download"):
        estimator_class(weights=tmp_path).fit(X, y)

    def fail_download(repository, name):
        raise FileNotFoundError("not in the cache, and the hub can't be reached")

    monkeypatch.delenv("TANGO_WEIGHTS")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(UnavailableError, match="hf download.*TANGO_WEIGHTS"):
        estimator_class().fit(X, y)


def test_checkpoints_are_downloaded_from_the_hub_by_default(weights, monkeypatch):
    requests = []

    def download(repository, name):
        requests.append((repository, name))
        return str(weights / repository / name)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    MitraRegressor(device="cpu").fit(make_frame(), make_frame().a)
    repository = "autogluon/mitra-regressor"
    assert set(requests) == {(repository, "model.safetensors"), (repository, "config.json")}
