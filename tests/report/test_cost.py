import numpy as np
import pandas as pd
import pytest
from synthetic_results import CORE_DATASETS, make_results

from tango_nb.data.catalog import load_reported_datasets
from tango_nb.report.cost import make_protocol_cost_table
from tango_nb.report.scores import TRAINED_METHODS


@pytest.mark.frames
def test_protocol_cost_is_exact_when_time_is_proportional_to_size():
    datasets = load_reported_datasets().set_index("dataset")
    sizes = datasets.train_rows * datasets.features
    paper_runs = make_results(datasets=CORE_DATASETS, budget="paper")
    runs = pd.concat([make_results(), paper_runs], ignore_index=True)
    runs["seconds"] = runs.dataset.map(sizes) / 100 * runs.budget.map({"default": 1, "paper": 300})
    hours = len(TRAINED_METHODS) * sizes.sum() / 100 / 3600
    expected = ("Total", f"{hours:,.1f}", f"{100 * hours:,.0f}", "–", f"{300 * hours:,.0f}")
    assert make_protocol_cost_table(runs).rows[-1] == expected


def test_protocol_cost_requires_enough_timed_data():
    assert "Can't tell" in make_protocol_cost_table(make_results(datasets=CORE_DATASETS)).caption


def test_protocol_cost_scales_paper_budget_from_fast_on_shared_datasets():
    "Searches are unusually cheap on the two datasets that ran at the paper budget."
    cheap_datasets = CORE_DATASETS.head(2)
    fast_runs = make_results(datasets=CORE_DATASETS, budget="fast")
    fast_runs["seconds"] = np.where(fast_runs.dataset.isin(cheap_datasets.dataset), 15.0, 150.0)
    paper_runs = make_results(datasets=cheap_datasets, budget="paper").assign(seconds=200.0)
    total_row = make_protocol_cost_table(pd.concat([make_results(), fast_runs, paper_runs])).rows[
        -1
    ]
    fast_hours, paper_hours = (float(cell.replace(",", "")) for cell in total_row[-2:])
    assert fast_hours > 100
    assert paper_hours == pytest.approx(2 * fast_hours, abs=2)


def test_protocol_cost_scales_split_0_to_the_paper_row_count():
    paper_runs = make_results().assign(seconds=36_000.0)
    jobs = pd.concat([paper_runs, make_results().assign(split="0", seconds=3600.0)])
    paper_hours, study_hours = (
        float(make_protocol_cost_table(jobs, split).rows[0][1].replace(",", ""))
        for split in ("paper", "0")
    )
    assert study_hours == pytest.approx(0.135 * paper_hours, abs=0.1)
    assert "Can't tell" in make_protocol_cost_table(paper_runs, "0").caption


@pytest.mark.frames
def test_protocol_cost_uses_a_dataset_that_another_method_has_not_finished():
    fast_runs = make_results(datasets=CORE_DATASETS.head(2), budget="fast").assign(seconds=15.0)
    is_second = fast_runs.dataset == CORE_DATASETS.dataset.iloc[1]
    fast_runs.loc[is_second, "seconds"] = 45.0
    fast_runs = fast_runs[~is_second | (fast_runs.method != "catboost")]
    runs = pd.concat([make_results(), fast_runs])
    table = make_protocol_cost_table(runs.assign(seconds=3600 * runs.seconds))
    assert table.header[3] == "Scaled to fast (1 to 2 datasets)"
    catboost_hours, xgboost_hours = (float(row[3].replace(",", "")) for row in table.rows[:2])
    assert xgboost_hours == pytest.approx(2 * catboost_hours, abs=2)
