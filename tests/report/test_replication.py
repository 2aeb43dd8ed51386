import pandas as pd
import pytest
from synthetic_results import CORE_DATASETS, DATASETS, REVERSED_GAINS, TRUE_GAINS, make_results

from tango_nb.report.replication import BOTH_TASKS, apply_single_split_rule
from tango_nb.report.scores import TASKS
from tango_nb.report.statistics import FAILS, HOLDS, INCONCLUSIVE


def get_score_findings(runs, budget="default"):
    "Return the findings of all claims except the one about seeds."
    return [finding for finding in apply_single_split_rule(runs, budget) if finding.task in TASKS]


def get_score_verdicts(runs, budget="default"):
    return {finding.verdict for finding in get_score_findings(runs, budget)}


def get_seed_finding(runs):
    [finding] = [f for f in apply_single_split_rule(runs, "default") if f.task == BOTH_TASKS]
    return finding


def get_max_dataset_count(runs):
    return max(finding.effect.dataset_count for finding in get_score_findings(runs))


@pytest.mark.frames
def test_apply_single_split_rule_detects_true_and_reversed_effects():
    assert get_score_verdicts(make_results()) == {HOLDS}
    reasons = {finding.reason for finding in get_score_findings(make_results(REVERSED_GAINS))}
    assert reasons == {"the opposite holds"}


@pytest.mark.frames
def test_apply_single_split_rule_without_effects_depends_on_noise():
    zero_gains = dict.fromkeys(TRUE_GAINS, 0)
    assert get_score_verdicts(make_results(zero_gains, noise=0.5)) == {FAILS}
    noisy_verdicts = get_score_verdicts(make_results(zero_gains, noise=20))
    assert HOLDS not in noisy_verdicts and INCONCLUSIVE in noisy_verdicts


@pytest.mark.frames
@pytest.mark.parametrize("static_std, dynamic_std, expected", [(1, 6, HOLDS), (6, 1, FAILS)])
def test_apply_single_split_rule_compares_std_over_seeds(static_std, dynamic_std, expected):
    noise = dict.fromkeys(["tango_sf", "tango_se"], static_std)
    noise |= dict.fromkeys(["tango_df", "tango_de"], dynamic_std)
    runs_by_seed = [
        make_results(dict.fromkeys(noise, 0), CORE_DATASETS, seed=seed, noise=noise)
        for seed in (42, 1, 2, 3, 4)
    ]
    assert get_seed_finding(pd.concat(runs_by_seed)).verdict == expected
    assert get_seed_finding(pd.concat(runs_by_seed[:2])).reason == "no runs to test"


def test_apply_single_split_rule_ignores_reported_foundation_scores():
    runs = make_results({method: gain for method, gain in TRUE_GAINS.items() if method != "mitra"})
    assert {f.verdict for f in get_score_findings(runs) if f.baseline == "mitra"} == {INCONCLUSIVE}


def test_apply_single_split_rule_excludes_leaking_design_and_duplicate_datasets():
    excluded = DATASETS[DATASETS.leak | DATASETS.design]
    assert get_max_dataset_count(make_results(datasets=excluded)) == 0
    assert get_score_verdicts(make_results(datasets=excluded, budget="fast"), "fast") == {HOLDS}
    duplicates = DATASETS[DATASETS.family.isin(["algae", "compas"])]
    assert get_max_dataset_count(make_results(datasets=duplicates)) == 1


def test_apply_single_split_rule_separates_budgets_seeds_and_failed_jobs():
    runs = pd.concat(
        [
            make_results(),
            make_results(REVERSED_GAINS, seed=1),
            make_results(REVERSED_GAINS, budget="fast"),
            make_results(budget="paper").assign(status="failed"),
        ]
    )
    verdicts = [get_score_verdicts(runs, budget) for budget in ("default", "fast", "paper")]
    assert verdicts == [{HOLDS}, {FAILS}, {INCONCLUSIVE}]
