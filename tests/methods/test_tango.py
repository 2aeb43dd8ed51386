"""The neural estimators: accuracy, inductive inference, reproducibility and argument checks."""

import pickle
import re
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from factories import (
    BACKBONE_PARAMS,
    SMALL_PARAMS,
    make_dataset,
    make_estimator,
    run_estimator_checks,
)
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tango_nb import (
    FTTransformerClassifier,
    FTTransformerRegressor,
    TangoClassifier,
    TangoRegressor,
)
from tango_nb.data.splits import split_train_validation
from tango_nb.graphs.knn import KNNGraphBuilder
from tango_nb.methods import controls
from tango_nb.models.head import PAPER_CONVS
from tango_nb.training.backbone import FT_TRANSFORMER
from tango_nb.training.head import VARIANTS

from torch_geometric.nn import SAGEConv


def flatten_weights(module):
    return torch.cat([p.flatten() for p in module.parameters()])


@pytest.fixture(scope="module")
def cancer():
    "A real dataset with three columns binned, so that every edge type exists, and its backbone."
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X = X.iloc[:, 20:].copy()
    for name in X.columns[:3]:
        X[name] = pd.qcut(X[name], 4, labels=list("abcd"))
    base = FTTransformerClassifier(params=BACKBONE_PARAMS | {"lr": 5e-3}, max_epochs=30).fit(
        X[::2], y[::2]
    )
    return X, y, base


@pytest.mark.parametrize("conv", PAPER_CONVS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_learns_and_is_batch_independent(cancer, variant, conv):
    X, y, base = cancer
    model = make_estimator(variant, max_epochs=30, params={"conv": conv, "lr_gnn": 0.01})
    model.fit(X[::2], y[::2], base=base)
    assert model.score(X[1::2], y[1::2]) > 0.88 > y.value_counts(normalize=True).max() + 0.2
    batched = model.predict_proba(X)
    row_by_row = np.concatenate([model.predict_proba(X[i : i + 1]) for i in range(4)])
    np.testing.assert_allclose(row_by_row, batched[:4], atol=1e-10, rtol=0)
    np.testing.assert_allclose(model.predict_proba(X[::-1])[::-1], batched, atol=1e-10, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_learns_regression_and_multiclass_targets(variant):
    X, y = load_diabetes(return_X_y=True)
    params = {"lr_gnn": 0.01}
    model = make_estimator(variant, TangoRegressor, 60, params).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.25
    X, y = load_wine(return_X_y=True)
    model = make_estimator(variant, max_epochs=60, params=params, metric="macro_f1").fit(
        X[::2], y[::2]
    )
    assert model.score(X[1::2], y[1::2]) > 0.8


@pytest.mark.parametrize("variant", VARIANTS)
def test_only_end_to_end_variants_update_the_backbone(cancer, variant):
    X, y, base = cancer
    before = flatten_weights(base.model_.network.backbone).clone()
    model = make_estimator(variant).fit(X[::2], y[::2], base=base)
    assert torch.equal(flatten_weights(model.model_.network.backbone), before) == (
        variant in ("SF", "DF")
    )
    assert torch.equal(
        flatten_weights(base.model_.network.backbone), before
    )  # other variants share it


@pytest.mark.parametrize("variant, build_count", [("SE", 1), ("DF", 1), ("DE", 4)])
def test_only_de_rebuilds_its_graph(variant, build_count):
    neighbor_indices = []

    def make_graph_builder(inputs):
        graph_builder = KNNGraphBuilder(inputs.embeddings, inputs.params["top_k"])
        neighbor_indices.append(graph_builder.neighbor_index)
        return graph_builder

    arguments = {"params": {"lr_ft": 5e-3}, "make_graph_builder": make_graph_builder}
    make_estimator(variant, max_epochs=11, **arguments).fit(*make_dataset())
    # DE builds it initially, before epochs 5 and 10, and for the best epoch's weights.
    assert len(neighbor_indices) == build_count
    assert all(not torch.equal(a, b) for a, b in pairwise(neighbor_indices[:3]))


def test_de_searches_the_fine_tuned_embeddings():
    X, y = make_dataset()
    model = make_estimator("DE", params={"lr_ft": 5e-3}).fit(X, y, *make_dataset(30, seed=1))
    expected = model.model_.compute_search_embeddings(model.preprocessor_.transform(X))
    torch.testing.assert_close(model.model_.graph_state.keys, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_fit_is_reproducible_and_preserves_global_state(variant):
    X, y = make_dataset()
    original = X.copy()
    rng_state = torch.get_rng_state()
    thread_count = torch.get_num_threads()
    a, b, other = (
        make_estimator(variant, params={"n_blocks": 2}, random_state=seed)
        .fit(X, y)
        .predict_proba(X)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(a, b) and not np.array_equal(a, other)
    assert torch.equal(torch.get_rng_state(), rng_state) and torch.get_num_threads() == thread_count
    pd.testing.assert_frame_equal(X, original)


@pytest.mark.parametrize("variant", VARIANTS)
def test_validation_rows_send_no_messages(variant):
    "With one epoch there is no early stopping, so the validation rows must have no effect."
    X, y = make_dataset()
    a, b = (
        make_estimator(variant, max_epochs=1).fit(X, y, *make_dataset(30, seed)) for seed in (1, 2)
    )
    assert np.array_equal(a.predict_proba(X), b.predict_proba(X))


@pytest.mark.parametrize("variant", VARIANTS)
def test_fit_with_base_equals_fit_without(variant):
    X, y = make_dataset()
    base = FTTransformerClassifier(params=BACKBONE_PARAMS, max_epochs=3).fit(X, y)
    actual = make_estimator(variant).fit(X, y, base=base).predict_proba(X)
    assert np.array_equal(actual, make_estimator(variant).fit(X, y).predict_proba(X))


def test_journal_resumes_both_stages_only_on_the_same_data(tmp_path):
    X, y = make_dataset()
    journal = tmp_path / "journal"
    build = Mock(side_effect=FT_TRANSFORMER.build)
    model = make_estimator(budget="smoke", backbone=replace(FT_TRANSFORMER, build=build))
    expected = model.fit(X, y, journal=journal).predict_proba(X)
    assert build.call_count == 2
    assert np.array_equal(model.fit(X, y, journal=journal).predict_proba(X), expected)
    assert build.call_count == 3  # only the best trial is retrained
    for model, labels in (
        (make_estimator(budget="smoke"), y[::-1]),
        (make_estimator("SF", max_epochs=4), y),
    ):
        with pytest.raises(ValueError, match="journal of a search with other"):
            model.fit(X, labels, journal=journal)


def test_fit_rejects_two_rows():
    with pytest.raises(ValueError, match="more rows"):
        make_estimator("DF", TangoRegressor).fit([[0.0], [1.0]], [0.0, 1.0])


@pytest.mark.parametrize(
    "offset, arguments, message",
    [
        (1, {}, "same X, y, weights, validation split"),
        (0, {"metric": "macro_f1"}, "metric='macro_f1'"),
        (0, {"params": {"lr": 0.1}}, "lr=0.1, but base was fitted with lr=0.005"),
        (0, {"backbone": replace(FT_TRANSFORMER, name="other")}, "'other', got 'ft_transformer'"),
    ],
)
def test_fit_rejects_a_mismatched_base(cancer, offset, arguments, message):
    X, y, base = cancer
    with pytest.raises(ValueError, match=message):
        make_estimator(**arguments).fit(X[offset::2], y[offset::2], base=base)


def test_fit_rejects_an_unfitted_base():
    with pytest.raises(ValueError, match="base must be a fitted"):
        make_estimator().fit(*make_dataset(), base=FTTransformerClassifier())


@pytest.mark.parametrize("conv", PAPER_CONVS)
def test_unseen_category_has_a_zero_embedding_and_preserves_accuracy(conv):
    X, y = make_dataset(400)
    model = make_estimator(max_epochs=40, params={"conv": conv, "lr": 5e-3, "lr_gnn": 0.01}).fit(
        X, y
    )
    network = model.model_.network
    assert not network.backbone.tokenizer.category_embeddings[[0, 4]].any()
    assert not network.head.feature_node_embeddings["categories"][[0, 4]].any()
    assert model.score(X.assign(size="XXL"), y) > 0.85


@pytest.mark.parametrize("variant", ["SE", "DE"])
@pytest.mark.parametrize(
    "transform",
    [
        lambda X: X[["a"]],
        lambda X: X[["color"]],
        lambda X: X[:10],
        lambda X: X.iloc[[0, 1] * 40],
        lambda X: X.assign(empty=np.nan, same=1.0, word="w", huge=X["b"].mask(X.index == 3, 1e30)),
    ],
)
@pytest.mark.frames
def test_smoke_degenerate_features_give_valid_probabilities(variant, transform):
    X = transform(make_dataset()[0])
    model = make_estimator(variant, params={"conv": "pna", "n_blocks": 2}).fit(
        X, np.arange(len(X)) % 2
    )
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1)
    assert model.predict(X[:0]).shape == (0,)


def test_default_probabilities_are_calibrated_on_a_rare_class():
    X, _ = make_dataset(1500)
    y = X["a"] + np.random.default_rng(1).normal(size=1500) > 2.3
    model = make_estimator(max_epochs=60, params={"lr": 5e-3, "lr_gnn": 0.01}).fit(X, y)
    probabilities = model.predict_proba(X)
    assert abs(probabilities[:, 1].mean() - y.mean()) < 0.025 and y.mean() < 0.06
    assert np.array_equal(model.predict(X), probabilities.argmax(1).astype(bool))


@pytest.mark.parametrize("variant", ["SE", "DF"])
def test_pyg_layer_learns_and_is_batch_independent(variant):
    X, y = make_dataset()
    model = make_estimator(variant, max_epochs=30, params={"conv": SAGEConv, "lr_gnn": 0.02}).fit(
        X, y
    )
    assert model.score(X, y) > 0.8
    np.testing.assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-10)


@pytest.mark.parametrize("name", ["MLPHead", "ShuffledGraph", "Transductive"])
def test_control_learns_and_is_batch_independent(name):
    X, y = make_dataset()
    model = getattr(controls, f"{name}Classifier")(
        params=SMALL_PARAMS | {"lr_gnn": 0.02}, max_epochs=30
    )
    assert model.fit(X, y).score(X, y) > 0.8
    np.testing.assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-10)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"variant": "sf"}, "Did you mean 'SF'"),
        ({"params": {"conv": "gcnn"}}, "Did you mean 'gcn'"),
        ({"params": {"hiden_channels": 8}}, "hidden_channels"),
        ({"params": {"dropout": 1.5}}, "dropout must be"),
        ({"params": {"num_layers": 0}}, "positive integer"),
        ({"params": {"loss": "mse"}}, "classification loss"),
        ({"params": {"heads": 3}}, "must divide"),
        ({"variant": "plus", "backbone": FT_TRANSFORMER}, "backbone applies only to the paper"),
        ({"memory_gib": -1}, "memory_gib"),
        ({"kinds": {"colur": "categorical"}}, "color"),
    ],
)
def test_fit_names_the_invalid_argument(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_estimator(**arguments).fit(*make_dataset())


@pytest.mark.frames
def test_validation_rows_are_parsed_but_do_not_affect_scaling():
    X, y = make_dataset()
    train, validation = split_train_validation(y, True, 0)
    X["a"] = X["a"].astype(str).mask(X.index == validation[0], "?")
    X.loc[validation[1], ["b", "color"]] = 1000.0, "only held out"
    with pytest.warns(UserWarning, match="count as missing"):
        preprocessor = make_estimator().fit(X, y).preprocessor_
    assert preprocessor.encoders_["b"].scalers["value"].mean == pytest.approx(X["b"][train].mean())
    assert sorted(preprocessor.categories_[0]) == ["b", "g", "r"]


@pytest.mark.frames
def test_fit_ignores_a_numeric_identifier_with_a_warning():
    X, y = make_dataset()
    with pytest.warns(UserWarning, match="Ignoring 'customer_id'"):
        model = make_estimator().fit(X.assign(customer_id=X.index + 1000), y)
    assert model.kinds_["customer_id"] == "ignored"


@pytest.mark.frames
def test_kinds_overrides_the_inferred_column_type():
    X, y = make_dataset()
    X["zip"] = np.arange(len(X)) % 5
    assert make_estimator().fit(X, y).kinds_["zip"] == "continuous"
    assert make_estimator(kinds={"zip": "categorical"}).fit(X, y).kinds_["zip"] == "categorical"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        make_estimator("SF", max_epochs=8, params={"lr": 0.01, "lr_gnn": 0.03}),
        make_estimator("DF", TangoRegressor, 20, {"lr": 0.01, "lr_gnn": 0.02, "conv": "gcn"}),
        FTTransformerClassifier(params=BACKBONE_PARAMS | {"lr": 0.01}, max_epochs=12),
        FTTransformerRegressor(params=BACKBONE_PARAMS | {"lr": 0.01}, max_epochs=20),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.frames
def test_estimator_passes_scikit_learn_checks(estimator):
    run_estimator_checks(estimator)


@pytest.mark.frames
def test_estimator_works_in_pipelines_and_grid_search():
    X, y = make_dataset()
    model = make_estimator(max_epochs=20, params={"lr": 0.01, "lr_gnn": 0.02})
    assert cross_val_score(make_pipeline(StandardScaler(), model), X[["a"]], y, cv=2).min() > 0.65
    best = GridSearchCV(clone(model), {"variant": ["SF", "DF"]}, cv=2).fit(X, y).best_estimator_
    importance = permutation_importance(best, X, y, n_repeats=2, random_state=0).importances_mean
    assert X.columns[importance.argmax()] == "a"
    assert np.array_equal(pickle.loads(pickle.dumps(best)).predict_proba(X), best.predict_proba(X))


def test_import_and_cli_help_do_not_import_torch_or_pandas():
    code = (
        "import sys, tango_nb, tango_nb.cli\n"
        "for command in [], ['run'], ['fit'], ['predict']:\n"
        "    tango_nb.cli.main([*command, '--help'], standalone_mode=False)\n"
        "print({'torch', 'torch_geometric', 'pandas'} & set(sys.modules))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.endswith("set()\n")


def test_estimator_exposes_only_its_public_interface():
    names = {name for name in dir(TangoClassifier) if not name.startswith("_")}
    names -= {*dir(BaseEstimator), *TangoClassifier().get_params()}
    methods = "fit predict predict_proba score neighbors explain draw_graph save space train"
    attributes = "task builds_on supports_sample_weight tunes_threshold kinds_ out_of_fold_"
    methods += " compute_attributions"
    attributes += " base_value_ feature_importances_"
    metadata_routing = "set_fit_request set_score_request"
    assert names == set(f"{methods} {attributes} {metadata_routing}".split())


@pytest.mark.parametrize(
    "estimator",
    [
        make_estimator("SF", max_epochs=1),
        make_estimator("plus", TangoRegressor, max_epochs=1),
        FTTransformerClassifier(params=BACKBONE_PARAMS, max_epochs=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_docstring_lists_every_parameter_and_fitted_attribute(estimator):
    X, y = make_dataset()
    model = clone(estimator).fit(X, (y == "yes").astype(int))
    entries = re.findall(r"^(\w[\w, ]*) : ", type(model).__doc__, re.MULTILINE)
    public_names = {name for name in vars(model) if not name.startswith("_")}
    undocumented = public_names - set(", ".join(entries).split(", "))
    assert undocumented == ({"threshold_"} if model.task == "regression" else set())  # always None


@pytest.mark.parametrize(
    "class_count, threshold, message",
    [(3, 0.5, "`threshold_=0.5` requires a target with 2 classes"), (2, 30, "between 0 and 1")],
)
def test_predict_and_save_reject_an_invalid_threshold(class_count, threshold, message, tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = make_estimator("SF", max_epochs=1).fit(X, np.arange(30) % class_count)
    model.threshold_ = threshold
    with pytest.raises(ValueError, match=message):
        model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.save(tmp_path / "model.tango")
