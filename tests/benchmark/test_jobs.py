"""Jobs in one process: which rows they may use, what makes them stale, and what they share."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import toy_methods
from sklearn.metrics import f1_score, root_mean_squared_error

from tango_nb.benchmark import job_executor
from tango_nb.benchmark.fingerprints import hash_dataset
from tango_nb.benchmark.job_directory import JobDirectory
from tango_nb.benchmark.jobs import Run, collect_results, run_jobs
from tango_nb.benchmark.registry import VARIANT_METHODS, get_method_spec, make_estimator
from tango_nb.benchmark.results import SCORE_COLUMNS, read_results
from tango_nb.data.datasets import load_dataset
from tango_nb.methods import base, validation
from tango_nb.report import dataset_report
from tango_nb.training.search import BUDGETS, Setting

NOISY_METHOD = "toy_methods:NoisyCentroidMethod"
LOGGING_METHOD = "toy_methods:LoggingMethod"
DEPENDENT_METHOD = "toy_methods:LoggingDependentMethod"


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def count_logged_trials():
    return len(Path("trials.log").read_text().splitlines())


def make_run(data, methods, output_dir="out"):
    run = Run(data.name, methods, "smoke", device="cpu", output_dir=output_dir)
    run.data = data
    return run


def load_small_dataset(name):
    "Load three continuous columns and one categorical column, with few training rows."
    data = load_dataset(name)
    X = data.X.iloc[:, :3].assign(band=pd.qcut(data.X.iloc[:, 3], 3, labels=list("abc")))
    return replace(data, X=X, train=data.train[::5])


def collect_decisions(run):
    "Return each method's search history, best trial, threshold and validation predictions."
    rows = run.frame().set_index("method")
    assert list(rows.reason[rows.status != "ok"]) == []
    decisions = {}
    for method in run.methods:
        predictions = run.get_job_directory(method).load_predictions()
        history = run.load_details(method).get("history", {})
        history.pop("seconds", None)
        choices = [rows.params[method], history, predictions.threshold]
        decisions[method] = json.dumps([*choices, predictions.validation.tolist()])
    return decisions


@pytest.mark.parametrize(
    "name, methods",
    [("sklearn:breast_cancer", "trained,controls"), ("sklearn:diabetes", "xgboost,tango_df")],
)
def test_test_rows_do_not_influence_search_threshold_or_selection(name, methods, monkeypatch):
    monkeypatch.setattr(job_executor, "draw_training_graph", lambda *_: None)  # slow
    monkeypatch.setattr(JobDirectory, "save_graph", lambda *_: None)
    data = load_small_dataset(name)
    test_mask = np.isin(np.arange(len(data.y)), data.test)
    y = data.y.mask(test_mask, 1 - data.y)
    X = data.X.copy()
    X.iloc[data.test, :3] = X.iloc[data.test, :3] * -7 + 100
    X["band"] = X.band.cat.add_categories("new").mask(test_mask, "new")

    original = make_run(data, methods, "original")
    expected = collect_decisions(original)
    transductive = ["tango_transductive"]
    modified = make_run(replace(data, X=X, y=y), methods, "modified")
    actual = collect_decisions(modified)
    assert {m for m in expected if actual[m] != expected[m]} == set(transductive) & set(expected)
    assert (modified.frame().test_loss != original.frame().test_loss).all()
    if "tango_transductive" in expected:  # it sees the test rows' features, but not their labels
        assert (
            collect_decisions(make_run(replace(data, y=y), transductive, "labels")).items()
            <= expected.items()
        )


def test_long_search_reuses_the_backbone_trials():
    data = load_small_dataset("sklearn:wine")
    method = "ft_transformer_long"
    cold_run = make_run(data, method, "cold")
    warm_run = make_run(data, f"ft_transformer,{method}")
    assert collect_decisions(warm_run)[method] == collect_decisions(cold_run)[method]
    short, long = (warm_run.load_details(name)["history"]["seconds"] for name in warm_run.methods)
    assert (len(short), len(long)) == (2, 10) and long[:2] == short


def test_tango_is_selected_on_validation_and_a_rerun_trains_nothing(monkeypatch):
    data = load_small_dataset("sklearn:wine")
    rows = make_run(data, "tango").frame().set_index("method")
    variants = rows.loc[VARIANT_METHODS]
    best = variants.sort_values(["validation", "validation_loss"], ascending=[0, 1])
    assert json.loads(rows.params["tango"])["from"] == best.index[0]
    assert list(rows.loc["tango", SCORE_COLUMNS]) == list(best.iloc[0][SCORE_COLUMNS])

    monkeypatch.setattr(base.Method, "fit", None)
    rerun = make_run(data, "tango")
    pd.testing.assert_frame_equal(rerun.frame().set_index("method"), rows)
    assert all(rerun.load_details(variant)["curve"]["validation"] for variant in VARIANT_METHODS)
    titles = []
    monkeypatch.setattr(dataset_report, "display", lambda title, image: titles.append(title.data))
    dataset_report.show_graphs(rerun)
    assert titles == ["<b>tango_sf, tango_se</b>", "<b>tango_df</b>", "<b>tango_de</b>"]


@pytest.mark.parametrize("name", ["sklearn:breast_cancer", "sklearn:wine", "sklearn:diabetes"])
def test_job_scores_match_the_standalone_estimator(name):
    run = Run(name, "xgboost_threshold", "smoke")
    rows = run.frame().set_index("method")
    data = run.data
    X, y = data.X.iloc, data.y.iloc

    arguments = {"budget": "smoke", "metric": rows.metric["xgboost"], "random_state": 42}
    model = make_estimator(get_method_spec("xgboost"), data.task, **arguments)
    model.fit(X[data.train], y[data.train], X[data.validation], y[data.validation])
    y_test, predicted = y[data.test], model.predict(X[data.test])
    if data.task == "regression":
        assert rows.test["xgboost"] == pytest.approx(root_mean_squared_error(y_test, predicted))
    else:
        assert rows.test["xgboost"] == pytest.approx(f1_score(y_test, predicted, average="macro"))
    if name != "sklearn:breast_cancer":  # there is no threshold to tune
        assert list(rows.loc["xgboost_threshold", SCORE_COLUMNS]) == list(
            rows.loc["xgboost", SCORE_COLUMNS]
        )


def test_class_absent_from_training_counts_as_misclassified():
    data = load_dataset("sklearn:breast_cancer")
    y = data.y.map({0: "no", 1: "yes"}).mask(data.y.index == data.test[0], "maybe")
    row = make_run(replace(data, y=y), "xgboost").frame().iloc[0]
    assert 0.5 < row.test <= 2 / 3 and np.isfinite(row.test_loss)


def test_base_without_stored_weights_is_retrained_only_in_a_later_run():
    data = load_dataset("sklearn:wine")
    run = make_run(data, DEPENDENT_METHOD)
    expected = run.frame()[SCORE_COLUMNS]
    assert count_logged_trials() == toy_methods.TRIAL_COUNT

    shutil.rmtree(run.get_job_directory(DEPENDENT_METHOD).path)
    run.store.path.unlink()
    assert make_run(data, DEPENDENT_METHOD).frame()[SCORE_COLUMNS].equals(expected)
    assert count_logged_trials() == toy_methods.TRIAL_COUNT + 1


@pytest.mark.parametrize("change", ["value", "label", "split", "budget", "default"])
def test_change_supersedes_scores_and_undoing_it_restores_them(change, monkeypatch):
    data = changed = load_dataset("sklearn:wine")
    old = make_run(data, DEPENDENT_METHOD).frame()
    with monkeypatch.context() as patch:
        if change == "value":
            changed = replace(data, X=data.X.replace({14.23: 14.24}))
        elif change == "label":
            changed = replace(data, y=data.y.mask(data.y.index == 0, 2))
        elif change == "split":
            changed = replace(data, validation=data.test, test=data.validation)
        elif change == "budget":
            patch.setitem(BUDGETS, "smoke", replace(BUDGETS["smoke"], patience=1))
        else:  # of the backbone only
            patch.setattr(
                toy_methods.LoggingMethod, "space", lambda *_: {"inverse_temperature": Setting(2.0)}
            )
        run = make_run(changed, DEPENDENT_METHOD)
        assert len(run.get_pending_jobs()) == 2
        new = run.frame()
    assert set(new.fingerprint).isdisjoint(old.fingerprint) and set(new.status) == {"ok"}
    assert set(read_results(run.store.path).fingerprint) == set(new.fingerprint)
    pd.testing.assert_frame_equal(read_results(run.store.superseded_path), old)

    monkeypatch.setattr(base.Method, "fit", None)
    pd.testing.assert_frame_equal(make_run(data, DEPENDENT_METHOD).frame(), old)


def test_dataset_hash_depends_on_values_not_category_order():
    data = load_small_dataset("sklearn:wine")
    reordered = data.X.assign(band=data.X.band.cat.reorder_categories(list("cab")))
    assert hash_dataset(replace(data, X=reordered)) == hash_dataset(data)
    assert hash_dataset(
        replace(data, X=data.X.assign(band=data.X.band[::-1].array))
    ) != hash_dataset(data)


def test_results_file_works_without_job_directories():
    published = Run("sklearn:breast_cancer", "xgboost", "smoke")
    score = published.frame().test[0]
    shutil.rmtree(published.store.root / "runs")
    run = Run("sklearn:breast_cancer", "xgboost_threshold", "smoke")
    assert [job.method for job in run.get_pending_jobs()] == ["xgboost_threshold"]
    assert run.run_job("xgboost")["status"] == "ok" and run.load_details("xgboost") == {}
    assert list(run.frame().status) == ["ok", "ok"] and run.frame().test[0] == score


@pytest.mark.parametrize(
    "dependency, dependent", [("ft_transformer", "tango_sf"), ("catboost", "catboost_threshold")]
)
def test_dependent_job_fails_if_the_recorded_model_is_not_reproduced(
    dependency, dependent, monkeypatch
):
    data = load_small_dataset("sklearn:breast_cancer")
    with monkeypatch.context() as patch:  # another machine
        patch.setattr(base, "resolve_seed", lambda _: 7)
        published = make_run(data, dependency).frame()
    shutil.rmtree("out/runs")
    for _ in range(2):  # the second time, the other model is loaded from disk
        rows = make_run(data, dependent).frame()
        assert (
            list(rows.status) == ["ok", "failed"]
            and f"{dependency} model was not reproduced" in rows.reason[1]
        )
        assert rows[SCORE_COLUMNS][:1].equals(published[SCORE_COLUMNS])


def test_job_fails_above_a_size_limit_and_is_retried(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(validation, "MAX_COLUMNS", 5)
        rows = Run("sklearn:wine", "xgboost_threshold", "smoke").frame()
    assert list(rows.status) == ["failed", "failed"]
    assert "13 columns" in rows.reason[0] and "dependency xgboost" in rows.reason[1]
    assert set(Run("sklearn:wine", "xgboost_threshold", "smoke").frame().status) == {"ok"}


def test_method_without_a_class_for_the_task_is_unavailable():
    rows = Run("sklearn:diabetes", f"tabicl,{NOISY_METHOD}", "smoke").frame()
    assert set(rows.status) == {"unavailable"} and rows.reason.str.contains("regression").all()


def test_show_scores_escapes_html_in_a_reason(monkeypatch):
    def train(*_):
        raise ValueError("<b>bold</b>")

    monkeypatch.setattr(toy_methods.NoisyCentroidMethod, "train", train)
    monkeypatch.setattr(dataset_report, "display", (pages := []).append)
    run_jobs(runs := [Run("sklearn:wine", NOISY_METHOD, "smoke")])
    dataset_report.show_scores(runs)
    assert "&lt;b&gt;bold" in pages[0].data and "<b>bold" not in pages[0].data


def test_splits_are_separate_jobs_with_their_own_test_rows():
    runs = [Run("sklearn:wine", NOISY_METHOD, "smoke", split=split) for split in (1, "paper", 0)]
    run_jobs(runs)
    results = read_results(runs[0].store.path)
    assert list(results.split) == ["paper", "0", "1"] and results.fingerprint.is_unique
    assert list(collect_results(runs).split) == ["1", "paper", "0"]
    for run in runs:
        data = load_dataset("sklearn:wine", split=run.split)
        predictions = run.get_job_directory(NOISY_METHOD).load_predictions()
        np.testing.assert_array_equal(predictions.y_test, data.y.iloc[data.test])
        assert run.get_pending_jobs() == {}
    assert len(Run("sklearn:wine", NOISY_METHOD, "smoke", split=2).get_pending_jobs()) == 1


def test_run_jobs_fits_each_backbone_once_and_draws_only_the_first_graph(monkeypatch):
    monkeypatch.setattr(
        job_executor, "evaluate_split", spy := Mock(wraps=job_executor.evaluate_split)
    )
    runs = [Run("sklearn:iris", "tango_df", "smoke", device="cpu", split=i) for i in (1, 0)]
    run_jobs(runs)
    assert spy.call_count == 4
    assert ["graph" in run.load_details("tango_df") for run in runs] == [True, False]


def test_seed_changes_only_training_on_a_numbered_split():
    runs = [Run("sklearn:wine", NOISY_METHOD, "smoke", seed=seed, split=4) for seed in (0, 1)]
    assert hash_dataset(runs[0].data) == hash_dataset(runs[1].data)
    assert runs[0].frame().test_loss[0] != runs[1].frame().test_loss[0]


def test_dataset_report_runs_no_job(monkeypatch):
    run = Run("sklearn:wine", f"{NOISY_METHOD},{LOGGING_METHOD}", "smoke")
    run.run_job(NOISY_METHOD)
    monkeypatch.setattr(dataset_report, "display", (pages := []).append)
    dataset_report.show_scores([run])
    dataset_report.show_best_params(run)
    dataset_report.show_graphs(run)
    assert all(NOISY_METHOD in page.data for page in pages) and len(pages) == 2
    assert not Path("trials.log").exists()
