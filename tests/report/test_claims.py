"""The study's report finds known effects in synthetic predictions, and labels partial results."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from synthetic_results import DATASETS, REVERSED_GAINS, make_results, write_results

from tango_nb.benchmark.predictions import get_predictions_path
from tango_nb.benchmark.registry import VARIANT_METHODS
from tango_nb.benchmark.results import Job
from tango_nb.benchmark.study import list_evaluation_datasets, list_tabarena_datasets
from tango_nb.benchmark.trial_scores import get_trial_scores_path
from tango_nb.data.catalog import load_reported_datasets
from tango_nb.data.tabarena import load_tabarena_results
from tango_nb.report import claims
from tango_nb.report.comparison import paper_scores
from tango_nb.report.evidence import StudyResults, make_single_split_evidence
from tango_nb.report.explanations import make_explanation_table
from tango_nb.report.pooled_scores import TEST_PICK
from tango_nb.report.summary import Headlines, make_headline_table, make_progress_table

pytestmark = pytest.mark.frames

TASK_BY_DATASET = DATASETS.set_index("dataset").task
TARGET_STD = load_reported_datasets().set_index("dataset").target_std
# TANGO is 3% better than FT-T, equal to XGBoost, and 3% worse than CatBoost.
TRUE_GAINS = {"tango": 3, "ft_transformer": 0, "xgboost": 3, "catboost": 6}
REGRESSION_DATASETS = [
    name for name in list_evaluation_datasets() if TASK_BY_DATASET[name] == "regression"
]


def write_predictions(directory, dataset, split, columns_by_method):
    "Write one split's predictions file, and return its result rows."
    tables = [
        pa.table({"fingerprint": [f"{method}{split}"] * 4, "row": range(4), **columns})
        for method, columns in columns_by_method.items()
    ]
    path = get_predictions_path(directory, Job(dataset, "", "default", 42, split))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.concat_tables(tables), path)
    job = {"dataset": dataset, "budget": "default", "seed": 42, "split": split, "status": "ok"}
    return [job | {"method": m, "fingerprint": f"{m}{split}"} for m in columns_by_method]


def make_errors(rmse):
    return {"target": np.zeros(4), "prediction": np.full(4, rmse)}


@pytest.fixture(scope="module")
def study_rows(tmp_path_factory):
    "The output directory and the rows of the complete cross-validation in regression."
    directory, rng, rows = tmp_path_factory.mktemp("study"), np.random.default_rng(0), []
    small = list_evaluation_datasets(3000)
    for dataset in REGRESSION_DATASETS:
        for split in range(9 if dataset in small else 3):
            columns = {
                method: make_errors(TARGET_STD[dataset] * np.exp(rng.normal(-gain, 2) / 100))
                for method, gain in TRUE_GAINS.items()
            }
            rows += write_predictions(directory, dataset, split, columns)
    return directory, pd.DataFrame(rows)


def read_study(directory, rows):
    return StudyResults(write_results(rows, directory / "results.csv"))


def get_verdicts(findings):
    verdicts = {f.comparison.baseline: f.format_verdict(f.decide_verdict()) for f in findings}
    return {baseline: verdict for baseline, verdict in verdicts.items() if verdict}


def test_headlines_report_a_complete_study(study_rows):
    headlines = Headlines(read_study(*study_rows))
    expected = {"ft_transformer": "better", "catboost": "worse", "xgboost": "equivalent"}
    assert get_verdicts(headlines.primary) == expected
    [finding] = [f for f in headlines.primary if f.decide_verdict() == "better"]
    assert finding.comparison.effect.dataset_count == 32
    assert finding.comparison.effect.estimate == pytest.approx(3, abs=0.6)
    assert finding.pvalue == pytest.approx(3 * finding.comparison.effect.pvalue)
    assert finding.decide_size_verdict() == "smaller"
    caption = make_headline_table(headlines).caption
    assert "2 of its 10 primary comparisons have all their runs (1 better, 1 worse)" in caption


def test_headlines_label_a_partial_study(study_rows):
    directory, rows = study_rows
    rows = rows[rows.dataset.isin(REGRESSION_DATASETS[:12])]
    results = read_study(directory, pd.concat([rows, make_results(REVERSED_GAINS)]))
    headlines = Headlines(results)
    assert get_verdicts(headlines.primary)["ft_transformer"] == "provisional: better"
    table = make_headline_table(headlines)
    assert "has run on 12 of its 77 datasets" in table.caption
    assert table.caption.endswith("provisionally that comparison is better in regression.")
    assert table.rows[0][1].startswith("one split") and table.rows[0][4].startswith("-")
    assert make_progress_table(results).rows[0][6].startswith(f"{12 * 3 * 4} of")
    too_few = read_study(directory, rows[rows.dataset.isin(REGRESSION_DATASETS[:9])])
    assert not get_verdicts(claims.evaluate_primary_claims(too_few))


def test_cross_validation_evidence_ignores_a_repeat_with_a_stale_fold(study_rows):
    directory, rows = study_rows
    rows = rows[rows.dataset == REGRESSION_DATASETS[0]]
    rows = rows.assign(fingerprint=rows.fingerprint.replace("tango4", "changed"))
    evidence = read_study(directory, rows).make_cross_validation_evidence("default")
    gains = evidence.compute_repeat_gains("regression", "tango", "xgboost")
    assert list(gains.index.get_level_values("repeat")) == [0, 2]


def test_tabarena_evidence_uses_each_dataset_s_metric(tmp_path):
    probabilities = {"target": [0, 1, 0, 1], "prediction": [0] * 4, "log_odds_1": [0.0, 1, 2, 3]}
    uniform = {"target": [0, 1, 2, 2], "prediction": [0] * 4}
    uniform |= dict.fromkeys(["log_odds_1", "log_odds_2"], [0.0] * 4)
    cases = {
        "credit-g": (probabilities, 1 - 0.75),
        "website_phishing": (uniform, np.log(3)),
        "airfoil_self_noise": (make_errors(2.0), 2.0),
    }
    assert cases.keys() <= set(list_tabarena_datasets())
    rows = [write_predictions(tmp_path, name, 0, {"tango": cases[name][0]})[0] for name in cases]
    evidence = read_study(tmp_path, pd.DataFrame(rows)).make_tabarena_evidence("default")
    published = load_tabarena_results().set_index(["dataset", "method"]).error
    for name, (_, error) in cases.items():
        expected = 100 * np.log(published[name, "TABPFNV2_GPU (default)"] / error)
        actual = evidence.compute_gains(TASK_BY_DATASET[name], "tango", "tabpfn_v2")[name]
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize("static_std, expected", [(1, "better"), (9, "worse")])
def test_seed_evidence_compares_standard_deviations(static_std, expected, tmp_path):
    noise = dict(zip(VARIANT_METHODS, [static_std, static_std, 3, 3]))
    rows = [make_results(dict.fromkeys(noise, 0), seed=s, noise=noise) for s in range(42, 47)]
    evidence = read_study(tmp_path, pd.concat(rows).assign(split=0)).make_seed_evidence()
    findings = claims.evaluate_claims(([claims.VARIANCE_CLAIM], evidence))
    assert [finding.decide_verdict() for finding in findings] == [expected] * 2


def test_size_verdict_is_compatible_with_the_paper_s_own_scores():
    runs = paper_scores("paper").assign(status="ok")
    findings = claims.evaluate_claims(
        ([claims.BACKBONE_CLAIM], make_single_split_evidence(runs, "paper"))
    )
    assert [finding.decide_size_verdict() for finding in findings] == ["compatible"] * 2
    assert not get_verdicts(findings)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_test_pick_shows_selection_bias_on_noise(task):
    runs = make_results(dict.fromkeys(VARIANT_METHODS, 0), noise=5)
    gains = make_single_split_evidence(runs, "default").compute_gains(task, TEST_PICK, "tango_sf")
    assert gains.min() == 0 and gains.mean() > 1


def test_explanation_table_reads_stored_trial_scores(tmp_path):
    datasets = DATASETS[DATASETS.dataset == "anneal"]
    runs = make_results(dict.fromkeys([*VARIANT_METHODS, "tango"], 0), datasets, "fast", noise=0)
    for method in VARIANT_METHODS:
        path = get_trial_scores_path(tmp_path, Job("anneal", method, "fast", 42), "3fa9")
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = ["trial_seed,conv,validation,validation_loss,test", "1,gcn,0.9,1,0.5"]
        path.write_text("\n".join([*lines, "2,gat,0.8,1,0.6", "3,gat,0.7,1,0.9"]))
    table = make_explanation_table(runs.assign(fingerprint="3fa9"), tmp_path)
    assert [row[6] for row in table.rows] == ["+0.00", "+10.00"]
