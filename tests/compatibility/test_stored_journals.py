"""An interrupted search resumes from the journal that the release wrote."""

import json
import shutil

import pytest
from golden import FIXTURE_DIRECTORY, SMALL_GRAPH_PARAMS, load_features_and_target

from tango_nb import TangoClassifier, XGBoostClassifier


def fit_with_journal(name, directory):
    X, y = load_features_and_target("classification")
    options = {"budget": "smoke", "metric": "macro_f1", "device": "cpu", "pipeline": "paper"}
    if name == "xgboost":
        model = XGBoostClassifier(**options)
    else:
        model = TangoClassifier("SF", params=SMALL_GRAPH_PARAMS, mixed_precision=False, **options)
    # The mean and variance of 128 small integers are exact, so the data hash is CPU-independent.
    return model.fit(X[:128], y[:128], X[128:], y[128:], journal=directory / f"{name}.jsonl")


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("name", ["xgboost", "tango_sf"])
def test_search_resumes_after_the_finished_trial(name, tmp_path):
    stored_directory = FIXTURE_DIRECTORY / "journals"
    shutil.copytree(stored_directory, tmp_path, dirs_exist_ok=True)
    (stored,) = read_records(stored_directory / f"{name}.jsonl")

    model = fit_with_journal(name, tmp_path)

    first, second = read_records(tmp_path / f"{name}.jsonl")
    assert first == stored
    assert list(second) == ["search", "params", "score", "loss", "seconds"]
    assert second["search"] == stored["search"]
    assert second["params"] == pytest.approx(
        json.loads((stored_directory / "next_params.json").read_text())[name]
    )
    assert list(model.history_["seconds"]) == [stored["seconds"], second["seconds"]]
    backbone_name = "tango_sf.jsonl.backbone"  # both of its trials are finished
    assert read_records(tmp_path / backbone_name) == read_records(stored_directory / backbone_name)
