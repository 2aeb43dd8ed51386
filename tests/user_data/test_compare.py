"""Cross-validation on a user's dataset: folds, the score cache, and the `my_table` notebook."""

import json
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd
import papermill
import pytest
from frame_factories import make_customer_frame, write_german_csv
from numpy.testing import assert_allclose

from tango_nb.benchmark import registry
from tango_nb.methods.trees import XGBoostClassifier
from tango_nb.models.ft_transformer import FTTransformer
from tango_nb.user_data.compare import Comparison
from tango_nb.user_data.dataset import make_user_dataset
from tango_nb.user_data.folds import make_folds, subsample_rows

pytestmark = [pytest.mark.frames, pytest.mark.filterwarnings("ignore:Ignoring")]


def make_comparison(directory, methods, frame=None, **arguments):
    dataset = make_user_dataset(make_customer_frame() if frame is None else frame, "churn")
    return Comparison(dataset, methods, 2, 0, directory, max_epochs=1, device="cpu", **arguments)


def record_calls(monkeypatch, owner, name):
    calls = []
    original = getattr(owner, name)

    def record_call(*arguments, **options):
        calls.append(arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, record_call)
    return calls


@pytest.mark.parametrize("target", ["churn", "Monthly Bill"])
def test_subsample_and_folds_keep_groups_whole(target):
    dataset = make_user_dataset(make_customer_frame(), target, group="family", random_split=True)
    with pytest.warns(UserWarning, match="Using 64 of the 120 rows"):
        dataset = subsample_rows(dataset, 61, seed=0)
    assert set(dataset.groups.value_counts()) == {4}
    splits = make_folds(dataset, 4, seed=0)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(64))
    for split in splits:
        assert set(dataset[split.train].groups).isdisjoint(dataset[split.test].groups)


def test_comparison_shares_the_backbone_and_resumes(tmp_path, monkeypatch):
    backbones = record_calls(monkeypatch, FTTransformer, "__init__")
    frame = make_customer_frame()
    frame.loc[0, "churn"] = "a class with one row"

    def run_comparison(frame):
        return make_comparison(tmp_path, "tango_sf,tango_df", frame).run()

    scores = run_comparison(frame)
    assert len(backbones) == 2 and np.isfinite(scores["log loss"]).all()
    variants = scores.loc[["tango_sf", "tango_df"]]
    expected = variants.sort_values("validation").groupby("fold").first()
    pd.testing.assert_frame_equal(scores.loc["tango"], expected)
    next(tmp_path.rglob("tango_df.1.json")).unlink()
    assert_allclose(run_comparison(frame)["log loss"], scores["log loss"])
    assert len(backbones) == 3
    run_comparison(frame.assign(family=0))
    assert len(backbones) == 5
    revised = replace(registry.METHODS["ft_transformer"], revision=1)
    monkeypatch.setitem(registry.METHODS, "ft_transformer", revised)
    run_comparison(frame)
    assert len(backbones) == 7


def test_comparison_breaks_validation_ties_by_loss(tmp_path):
    comparison = make_comparison(tmp_path, "tango_sf,tango_df", metric="macro_f1")
    for fold in range(2):
        for method, loss in {"ft_transformer": 0.1, "tango_sf": 0.6, "tango_df": 0.5}.items():
            scores = {"seconds": 1, "validation": 0.8, "validation_loss": loss}
            comparison.cache.save_scores(method, fold, scores)
    assert comparison.run().loc["tango", "validation_loss"].tolist() == [0.5, 0.5]


def test_comparison_refits_after_a_default_changes(tmp_path, monkeypatch):
    fits = record_calls(monkeypatch, XGBoostClassifier, "train")
    make_comparison(tmp_path, "xgboost").run()
    make_comparison(tmp_path, "xgboost").run()
    assert len(fits) == 2
    space = XGBoostClassifier().space("classification")
    space = space | {"max_depth": replace(space["max_depth"], default=3)}
    monkeypatch.setattr(XGBoostClassifier, "space", lambda self, task: space)
    make_comparison(tmp_path, "xgboost").run()
    assert len(fits) == 4


def test_comparison_refits_after_the_split_changes(tmp_path, monkeypatch):
    fits = record_calls(monkeypatch, XGBoostClassifier, "train")
    for options in [{}, {"random_split": True}, {"time": "joined"}]:  # the last equals the first
        dataset = make_user_dataset(make_customer_frame(), "churn", **options)
        Comparison(dataset, "xgboost", 2, 0, tmp_path, max_epochs=1, device="cpu").run()
    assert len(fits) == 4
    assert {estimator.pipeline for estimator, *_ in fits} == {"default"}


def test_score_cache_rejects_scores_without_a_fingerprint(tmp_path):
    cache = make_comparison(tmp_path, "xgboost").cache
    cache.save_scores("xgboost", 0, {"AUC": 0.125})
    cache.get_path("xgboost", 0).write_text(json.dumps({"AUC": 0.125}))
    assert cache.load_scores("xgboost", 0) is None


def test_comparison_skips_an_unavailable_method(tmp_path):
    dataset = make_user_dataset(make_customer_frame(), "Monthly Bill")
    comparison = Comparison(dataset, "tabicl,xgboost", 2, 0, tmp_path, max_epochs=1, device="cpu")
    with pytest.warns(UserWarning, match="Skipping tabicl"):
        assert list(comparison.run().index.unique("method")) == ["baseline", "xgboost"]


def test_comparison_rejects_derived_methods(tmp_path):
    with pytest.raises(ValueError, match="xgboost_threshold"):
        make_comparison(tmp_path, "xgboost_threshold")


def test_my_table_notebook_runs_on_a_file(tmp_path):
    frame = make_customer_frame().rename(columns={"branch": "<b>$_^$"})
    path = write_german_csv(frame, tmp_path / "it's.csv")
    parameters = {"file": str(path), "target": "churn", "folds": 2}
    parameters |= {"methods": "xgboost,tango_sf", "max_epochs": 1}
    source = str(files("tango_nb.experiments") / "my_table.ipynb")
    cells = papermill.execute_notebook(
        source, None, parameters, cwd=tmp_path, progress_bar=False
    ).cells
    assert "95% interval" in cells[-1].outputs[0].text
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    assert sum("image/png" in data for data in outputs) == 2
    assert not any("<b>$" in data.get("text/html", "") for data in outputs)
