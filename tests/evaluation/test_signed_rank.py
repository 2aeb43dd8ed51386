"""The study's statistics agree with SciPy, and find known effects in simulated gains."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tango_nb.evaluation.signed_rank import estimate_effect
from tango_nb.report.verdicts import (
    BETTER,
    EQUIVALENT,
    WORSE,
    decide_study_verdict,
    estimate_power,
)


def simulate_effects(true_gain, scale, dataset_count=32):
    "Return 400 effects of heavy-tailed gains."
    noise = np.random.default_rng(0).standard_t(2, (400, dataset_count))
    return [estimate_effect(gains) for gains in true_gain + scale * noise]


def compute_verdict_rate(effects, verdicts, test_count=1):
    actual = [decide_study_verdict(e, test_count * e.pvalue, margin=2) for e in effects]
    return np.isin(actual, verdicts).mean()


@pytest.mark.parametrize("dataset_count", [6, 7, 32, 45])
@pytest.mark.parametrize("confidence", [0.9, 0.95])
def test_effect_matches_scipy(dataset_count, confidence):
    def compute_pvalue(shift):
        return stats.wilcoxon(effect.gains - shift, method="exact").pvalue

    effect = estimate_effect(np.random.default_rng(dataset_count).standard_t(2, dataset_count) + 1)
    assert effect.pvalue == pytest.approx(compute_pvalue(0))
    low, high = effect.compute_interval(confidence)
    assert max(compute_pvalue(low - 1e-7), compute_pvalue(high + 1e-7)) < 1 - confidence
    assert min(compute_pvalue(low + 1e-7), compute_pvalue(high - 1e-7)) >= 1 - confidence
    below, above = (
        stats.wilcoxon(effect.gains - effect.estimate + offset, alternative="greater").statistic
        for offset in (1e-7, -1e-7)
    )
    assert above <= dataset_count * (dataset_count + 1) / 4 <= below


@given(st.lists(st.integers(-2, 6), max_size=30))
def test_effect_interval_excludes_zero_exactly_when_significant(gains):
    effect = estimate_effect(gains)
    low, high = effect.compute_interval()
    assert (low > 0 or high < 0) == (effect.pvalue < 0.05)


def test_decide_study_verdict_finds_a_true_zero():
    effects = simulate_effects(0, scale=2)
    assert compute_verdict_rate(effects, [BETTER, WORSE]) < 0.07
    assert compute_verdict_rate(effects, [EQUIVALENT], test_count=15) > 0.9


def test_decide_study_verdict_finds_a_true_gain_of_three_percent():
    effects = simulate_effects(3, scale=2)
    assert compute_verdict_rate(effects, [BETTER], test_count=15) > 0.9
    assert compute_verdict_rate(effects, [EQUIVALENT, WORSE], test_count=15) == 0


def test_effect_interval_has_its_nominal_coverage():
    intervals = np.array([effect.compute_interval() for effect in simulate_effects(3, scale=2)])
    assert ((intervals[:, 0] <= 3) & (intervals[:, 1] >= 3)).mean() == pytest.approx(0.95, abs=0.03)


def test_estimate_power_matches_simulation():
    effects = simulate_effects(0, scale=3.5)
    probability, dataset_count, _ = np.median([estimate_power(e, 2) for e in effects], axis=0)
    assert compute_verdict_rate(effects, [EQUIVALENT]) == pytest.approx(probability, abs=0.1)
    effects = simulate_effects(0, scale=3.5, dataset_count=int(dataset_count))
    assert compute_verdict_rate(effects, [EQUIVALENT]) == pytest.approx(0.8, abs=0.1)


def test_estimate_power_counts_the_datasets_to_detect_a_gain():
    *_, dataset_count = np.median([estimate_power(e, 2) for e in simulate_effects(2, 3.5)], axis=0)
    effects = simulate_effects(2, scale=3.5, dataset_count=int(dataset_count))
    assert compute_verdict_rate(effects, [BETTER]) == pytest.approx(0.8, abs=0.1)
