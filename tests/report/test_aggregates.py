import pytest

from tango_nb.report.aggregates import aggregate_scores
from tango_nb.report.scores import (
    FOUNDATION_METHODS,
    TUNED_METHODS,
    filter_methods_by_task,
    pivot_reported_scores,
)


def get_reported_scores(task):
    methods = filter_methods_by_task(TUNED_METHODS + FOUNDATION_METHODS, task)
    return pivot_reported_scores(task, methods)


@pytest.mark.parametrize(
    "task, expected", [("classification", [59, 2.23, 0.029]), ("regression", [29, 2.37, 0.137])]
)
def test_aggregate_scores_on_reported_scores(task, expected):
    actual = aggregate_scores(get_reported_scores(task), task).loc["tango"]
    assert [actual.wins, round(actual["rank"], 2), round(actual.gap, 3)] == expected


def test_aggregate_scores_gap_rises_without_the_zero_rmse_dataset():
    scores = get_reported_scores("regression")
    assert round(aggregate_scores(scores[scores.tango > 0], "regression").gap["tango"], 3) == 0.139
