"""Seeded training on a CPU gives the release's predictions, up to float32 rounding."""

import numpy as np
import pytest
import torch
from golden import (
    SMALL_BACKBONE_PARAMS,
    SMALL_GRAPH_PARAMS,
    SMALL_PLUS_PARAMS,
    load_expected,
    load_features_and_target,
    predict_values,
)

from tango_nb.benchmark.registry import get_method_spec, import_estimator_class

GRAPH_METHODS = ["tango_sf", "tango_se", "tango_df", "tango_de"]
CONTROL_METHODS = ["mlp_head", "shuffled_graph", "tango_no_ppmi", "tango_transductive"]
TREE_METHODS = ["xgboost", "catboost", "xgboost_bagged", "catboost_bagged"]


def make_neural_options(params, **options):
    return {"params": params, "mixed_precision": False} | options


def make_graph_options(**params):
    return make_neural_options(SMALL_GRAPH_PARAMS | params)


# Case name: (method, constructor arguments). These run on both tasks.
COMMON_CASES = {
    **{method: (method, make_graph_options()) for method in GRAPH_METHODS},
    **{method: (method, {}) for method in TREE_METHODS},
    "tango_plus": ("tango_plus", make_neural_options(SMALL_PLUS_PARAMS)),
    "ft_transformer": ("ft_transformer", make_neural_options(SMALL_BACKBONE_PARAMS)),
    "two_blocks": ("tango_se", make_graph_options(n_blocks=2)),
}
CLASSIFICATION_CASES = {
    **{method: (method, make_graph_options()) for method in CONTROL_METHODS},
    **{
        f"{method}_{conv}": (method, make_graph_options(conv=conv))
        for method in ("tango_sf", "tango_df")
        for conv in ("gcn", "gat", "gatv2", "gin", "edgeconv", "pna", "tag")
    },
    **{
        f"{method}_sampled": (method, make_neural_options(SMALL_GRAPH_PARAMS, memory_gib=1e-4))
        for method in ("tango_se", "tango_df")
    },
    "search": ("tango_sf", make_graph_options() | {"budget": "smoke", "metric": "macro_f1"}),
}
CASES = {
    **{f"regression-{name}": case for name, case in COMMON_CASES.items()},
    **{
        f"classification-{name}": case
        for name, case in (COMMON_CASES | CLASSIFICATION_CASES).items()
    },
}


@pytest.fixture(autouse=True)
def use_one_thread():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


def fit_and_predict(name):
    task = name.partition("-")[0]
    method, options = CASES[name]
    X, y = load_features_and_target(task)
    spec = get_method_spec(method)
    arguments = spec.options | options | {"max_epochs": 4, "device": "cpu", "random_state": 7}
    if "params" in spec.options:
        arguments["params"] = options["params"] | spec.options["params"]
    model = import_estimator_class(spec, task)(**arguments, pipeline="paper")
    model.fit(X[:152], y[:152], X_unlabelled=X[152:] if spec.transductive else None)
    if "memory_gib" in options:
        assert model.model_.facts["sampled"] == "subgraphs"
    return predict_values(model, X[152:]).tolist()


@pytest.mark.filterwarnings("ignore:.* does not fit in memory")
@pytest.mark.parametrize("name", CASES)
def test_seeded_predictions_match_the_release(name):
    predictions = load_expected("seeded_predictions")
    expected = predictions[name]
    if torch.__version__ >= "2.16":
        # Its matrix products round differently, which swaps two neighbors whose similarities are
        # 6e-8 apart. That changes one case, for which the release was run on torch 2.16 too.
        expected = predictions.get(f"{name} on torch 2.16", expected)
    message = (
        "The model changed. If that is intended, increment the method's `revision` in the "
        "registry, so that its stored results and measurements become stale."
    )
    # TANGO+'s values are those of its current revision. Its float32 factorizations amplify the
    # rounding differences between processors.
    atol = 0.02 if name.endswith("tango_plus") else 1e-4
    np.testing.assert_allclose(fit_and_predict(name), expected, rtol=0, atol=atol, err_msg=message)
