"""Smoke tests: every table and figure can be built from incomplete results, without a warning."""

import numpy as np
import pytest
from synthetic_results import CORE_DATASETS, DATASETS, make_results, write_results

from tango_nb.report import ablation, claims, cost, figures, paper_tables, replication, summary
from tango_nb.report.evidence import StudyResults
from tango_nb.report.explanations import make_explanation_table
from tango_nb.report.ranks import make_leaderboard_table
from tango_nb.report.scores import TASKS, list_budgets

pytestmark = [pytest.mark.frames, pytest.mark.filterwarnings("error")]

PARTIAL_RESULTS = {
    "empty": lambda: make_results().head(0),
    "only failures": lambda: make_results(datasets=CORE_DATASETS).assign(
        status="failed", test=np.nan
    ),
    "one job": lambda: make_results().head(1),
    "five datasets": lambda: make_results(datasets=DATASETS.tail(5)).iloc[:-2],
    "one task": lambda: make_results(datasets=DATASETS[DATASETS.task == "classification"]),
    "no default budget": lambda: make_results(datasets=CORE_DATASETS, budget="fast"),
    "only the paper budget": lambda: make_results(datasets=CORE_DATASETS.head(2), budget="paper"),
    "another seed": lambda: make_results(datasets=CORE_DATASETS, seed=1),
    "only a numbered split": lambda: make_results(datasets=CORE_DATASETS).assign(split=0),
}


@pytest.fixture(params=PARTIAL_RESULTS)
def results(request, tmp_path):
    return StudyResults(write_results(PARTIAL_RESULTS[request.param](), tmp_path / "results.csv"))


def test_smoke_report_on_partial_results(results):
    runs, headlines = results.runs, summary.Headlines(results)
    tables = [
        paper_tables.make_coverage_table(runs),
        paper_tables.make_percentile_table(runs),
        cost.make_protocol_cost_table(results.jobs),
        ablation.make_ppmi_table(runs),
        *ablation.make_head_tables(runs),
        replication.make_full_protocol_table(runs),
        summary.make_headline_table(headlines),
        summary.make_progress_table(results),
        claims.make_findings_table(headlines.primary),
        claims.make_findings_table(headlines.single_split),
        make_leaderboard_table(headlines.evidence),
        make_explanation_table(runs, results.directory),
    ]
    for task in TASKS:
        tables += [
            paper_tables.make_example_table(runs, task),
            *paper_tables.make_aggregate_tables(runs, task),
        ]
    for budget in list_budgets(runs):
        tables += [
            replication.make_rule_table(runs, budget),
            ablation.make_variant_table(runs, budget),
            ablation.make_variant_cost_table(runs, budget),
        ]
    for table in tables:
        assert all(len(row) == len(table.header) for row in table.rows)
        assert "nan" not in table.to_markdown() + table.to_latex()
    assert "nan" not in summary.summarize_ablation(runs) + summary.summarize_paper_tables(runs)
    for figure in (
        figures.plot_scores_against_paper(runs),
        figures.plot_critical_differences(headlines.evidence),
        figures.plot_claim_effects(headlines.list_plotted_findings()),
        figures.plot_gains_by_test_rows(headlines.evidence),
    ):
        assert all(ax.has_data() for ax in figure.axes) and (figure.axes or figure.texts)
