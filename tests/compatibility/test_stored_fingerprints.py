"""Cache keys: a changed key makes stored results stale, and retrains them."""

import pandas as pd
import pytest
from golden import FIXTURE_DIRECTORY, install_guide_modules, load_customers, load_expected

from tango_nb.benchmark.jobs import Run
from tango_nb.benchmark.registry import plan
from tango_nb.benchmark.results import read_results
from tango_nb.user_data.compare import Comparison
from tango_nb.user_data.dataset import make_user_dataset


def compute_fingerprints(dataset, methods, budget, seed=42, split="paper"):
    run = Run(dataset, methods, budget=budget, seed=seed, split=split)
    return {method: run.get_fingerprint(method) for method in methods}


def list_comparison_cache_files(directory):
    """Run `my_table`'s comparison, and return each score file's path below the dataset's key."""
    frame = load_customers()[["age", "visits", "plan", "churn"]].astype(str)
    methods = "xgboost,tango_no_ppmi,forest:Forest"
    with install_guide_modules(directory):
        Comparison(
            make_user_dataset(frame, "churn"), methods, 2, 0, directory, budget="smoke"
        ).run()
    return sorted("/".join(path.parts[-2:]) for path in directory.glob("my_table/*/*/*.json"))


@pytest.mark.parametrize("budget", ["smoke", "default", "fast", "paper"])
@pytest.mark.parametrize("dataset", ["sklearn:wine", "sklearn:diabetes"])
def test_fingerprints_match_the_release(dataset, budget, tmp_path):
    expected = load_expected("fingerprints")[dataset][budget]
    classification_only = {"tabicl"} if dataset == "sklearn:diabetes" else set()
    assert expected.keys() >= set(plan("all,plus,controls")) - classification_only
    with install_guide_modules(tmp_path):
        actual = compute_fingerprints(dataset, list(expected), budget)
    assert actual["tango_plus"] != expected["tango_plus"]  # the release's model is another one
    assert actual | {"tango_plus": expected["tango_plus"]} == expected


@pytest.mark.filterwarnings("ignore:This copy of")
@pytest.mark.parametrize(
    "dataset",
    [
        "credit-g",  # categorical columns, classification
        "train_1464_dow-j",  # date columns, identity target
        "QSAR_fish_toxicity",  # zscore target
        "healthcare_insurance_expenses",  # quantile_normal target
    ],
)
def test_fingerprints_match_the_published_results(dataset, mirror):
    results = read_results(FIXTURE_DIRECTORY.parents[1] / "outputs" / "results.csv")
    results = results[results["dataset"] == dataset]
    assert len(results) >= 13
    for (budget, seed, split), rows in results.groupby(["budget", "seed", "split"]):
        expected = pd.Series(list(rows["fingerprint"]), rows["method"]).to_dict()
        assert compute_fingerprints(dataset, list(expected), budget, int(seed), split) == expected


def test_comparison_cache_keys_match_the_release(tmp_path):
    assert list_comparison_cache_files(tmp_path) == load_expected("comparison_cache_files")
