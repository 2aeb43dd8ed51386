import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tango_nb.evaluation.statistics import adjust_pvalues_holm
from tango_nb.report.statistics import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    decide_verdict,
    estimate_mean_effect,
)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_adjust_pvalues_holm_matches_step_down_procedure(pvalues):
    ordered = sorted(pvalues)
    rejected_count = np.cumprod(
        [p * (len(ordered) - i) < 0.05 for i, p in enumerate(ordered)]
    ).sum()
    actual = [p for p, adjusted in zip(pvalues, adjust_pvalues_holm(pvalues)) if adjusted < 0.05]
    assert sorted(actual) == ordered[:rejected_count]


def test_estimate_mean_effect_matches_t_interval_and_counts_ties():
    gains = pd.Series([0, 0, 0, 1.5, -2, 3, 4, 5.5, 7, -1, 9])
    effect = estimate_mean_effect(gains)
    expected = stats.ttest_1samp(gains, 0).confidence_interval()
    assert [effect.low, effect.high] == pytest.approx(expected)
    assert effect.dataset_count == 11
    assert (effect.win_count, effect.tie_count, effect.loss_count) == (6, 3, 2)


@pytest.mark.parametrize(
    "gains, expected",
    [
        ([0.0] * 20, (FAILS, "any gain is under 1%")),
        (np.linspace(0.1, 0.5, 20), (HOLDS, "by under 1%")),
        ([*np.linspace(1, 2, 30), -200], (INCONCLUSIVE, "ranks and mean disagree")),
        (np.linspace(-9, -5, 9), (INCONCLUSIVE, "too few datasets")),
        ([0, 0, 0, -4, -3, 1, 2, 5, 6, 7], (INCONCLUSIVE, "too few untied datasets")),
    ],
)
def test_decide_verdict_edge_cases(gains, expected):
    effect = estimate_mean_effect(pd.Series(gains))
    assert decide_verdict(effect, effect.pvalue) == expected
