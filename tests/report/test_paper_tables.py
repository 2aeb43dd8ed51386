from itertools import pairwise

import pytest
from synthetic_results import DATASETS, make_results

from tango_nb.report.comparison import paper_scores
from tango_nb.report.formatting import MISSING_CELL, Bold
from tango_nb.report.paper_tables import make_aggregate_tables, make_all_scores_table
from tango_nb.report.scores import TASKS

pytestmark = pytest.mark.frames


def make_incomplete_results():
    "XGBoost is missing on anneal, and our copy of NATICUSdroid differs from the paper's."
    names = ["credit-g", "anneal", "loan_train", "NATICUSdroid"]
    runs = make_results(datasets=DATASETS[DATASETS.dataset.isin(names)])
    return runs[(runs.dataset != "anneal") | (runs.method != "xgboost")]


@pytest.mark.parametrize("task", TASKS)
def test_aggregate_tables_agree_when_runs_equal_reported_scores(task):
    _, *our_tables = make_aggregate_tables(paper_scores("paper").assign(status="ok"), task)
    assert len(our_tables) == 3
    assert all(" 0 datasets" not in table.caption for table in our_tables)
    assert all(row[1:4] == row[4:] for table in our_tables for row in table.rows)


def test_aggregate_tables_exclude_incomplete_and_mismatched_datasets():
    table = make_aggregate_tables(make_incomplete_results(), "classification")[1]
    assert "the 2 datasets" in table.caption
    assert table.rows[3][:3] == ("TANGO", "2", "1.00")


def test_all_scores_table_marks_incomplete_and_mismatched_datasets():
    rows = make_all_scores_table(make_incomplete_results(), "classification").rows
    our_rows = {row[0]: next_row for row, next_row in pairwise(rows)}
    assert our_rows["anneal"][3] == MISSING_CELL
    assert not any(isinstance(cell, Bold) for cell in our_rows["anneal"])
    assert our_rows["NATICUSdroid"][1] == "ours, default budget (different data)"
