"""Hyperparameter search: sampling, selection of the best trial, and the trial log."""

import gc
import json
import signal
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from tango_nb.training.search import (
    BUDGETS,
    derive_trial_seed,
    deserialize_budget,
    run_search,
    serialize_budget,
)
from tango_nb.training.search_space import (
    BOOLEAN,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE_INTEGER,
    Setting,
    fix_params,
)
from tango_nb.utils.errors import DivergenceError

SPACE = {
    "lr": Setting(None, FloatDistribution(1e-4, 1, log=True)),  # a default outside its range
    "conv": Setting("gcn", CategoricalDistribution(["gcn", "gat"])),
    "heads": Setting(9, IntDistribution(1, 4), condition=("conv", ("gat",))),
    "layer": Setting(dict),
    "shape": Setting((3, 4)),
}
TWENTY_TRIALS = replace(BUDGETS["fast"], trials=20)


def evaluate_params(params, seed):
    lr = params["lr"] or 1e-4
    if lr > 0.2:
        raise DivergenceError
    error = abs(np.log10(lr) + 2) + np.random.default_rng(seed).random() / 10
    return (params, seed), error, error


def summarize_result(result):
    return result.model, result.best_index, result.history.drop(columns="seconds").to_csv()


def test_run_search_follows_each_budget():
    defaults = {name: setting.default for name, setting in SPACE.items()}
    results = {
        name: run_search(evaluate_params, SPACE, budget, 0) for name, budget in BUDGETS.items()
    }
    counts = {name: len(result.trials) for name, result in results.items()}
    assert counts == {"smoke": 2, "default": 1, "fast": 15, "paper": 100}
    assert results["default"].params == results["fast"].trials[0].params == defaults
    history = results["paper"].history
    assert history.lr.between(1e-4, 1).all()  # the paper's space alone, with no default
    assert ((history.heads == 9) == (history.conv == "gcn")).all()
    assert history.score.isna().any() and history.score[history.best].item() < 0.15
    assert history.score[10:].median() < 0.8  # random samples: about 1


def test_fix_params_removes_values_from_the_search():
    space = fix_params(SPACE, {"lr": 1e-9, "conv": np.ndarray})
    result = run_search(evaluate_params, space, TWENTY_TRIALS, 0)
    assert {(t.params["lr"], t.params["conv"]) for t in result.trials} == {(1e-9, np.ndarray)}
    assert len(result.trials) == 1  # `heads` is searched only with "gat"
    assert (
        run_search(
            evaluate_params, fix_params(SPACE, {"conv": "gat"}), TWENTY_TRIALS, 0
        ).history.heads.nunique()
        == 5
    )
    with pytest.raises(ValueError, match="'head'.*'heads'"):
        fix_params(SPACE, {"head": 2})


@pytest.mark.parametrize("maximize, best_index", [(True, 2), (False, 4)])
def test_run_search_breaks_ties_by_loss_then_by_index(maximize, best_index):
    outcomes = enumerate([(np.nan, 0), (0.9, 0.5), (0.9, 0.4), (0.9, 0.4), (0.1, 0.7), (0.1, 0.8)])

    def run_trial(params, seed):
        index, (score, loss) = next(outcomes)
        return index, score, loss

    result = run_search(run_trial, SPACE, replace(TWENTY_TRIALS, trials=6), 0, maximize)
    assert result.best_index == result.model == best_index


def test_run_search_raises_if_every_trial_diverges():
    with pytest.raises(DivergenceError, match="every trial"):
        run_search(evaluate_params, fix_params(SPACE, {"lr": 0.5}), TWENTY_TRIALS, 0)


def test_run_search_keeps_only_the_best_model_in_memory():
    live_models = weakref.WeakSet()
    live_counts = []

    class Model: ...

    def run_trial(params, seed):
        live_counts.append(len(live_models))
        live_models.add(model := Model())
        return model, seed, seed

    gc.disable()  # a model in a reference cycle would stay alive
    try:
        run_search(run_trial, SPACE, TWENTY_TRIALS, 0)
    finally:
        gc.enable()
    assert max(live_counts) == 1


def test_complete_trial_log_retrains_only_the_best_trial(tmp_path):
    seeds = []

    def run_trial(params, seed):
        seeds.append(seed)
        return evaluate_params(params, seed)

    first = run_search(run_trial, SPACE, TWENTY_TRIALS, 7, journal=tmp_path / "new" / "journal")
    assert seeds == [derive_trial_seed(7, index) for index in range(20)]
    resumed = run_search(run_trial, SPACE, TWENTY_TRIALS, 7, journal=tmp_path / "new" / "journal")
    assert seeds[20:] == [derive_trial_seed(7, first.best_index)]
    assert summarize_result(resumed) == summarize_result(first)
    assert resumed.params["layer"] is dict and resumed.params["shape"] == (3, 4)


def test_trial_log_resumes_after_truncation_at_any_offset(tmp_path):
    path = tmp_path / "journal"
    expected = summarize_result(run_search(evaluate_params, SPACE, TWENTY_TRIALS, 0, journal=path))
    content = path.read_bytes()
    for size in [0, 5, content.index(b"\n"), len(content) // 2, len(content) - 1]:
        path.write_bytes(content[:size])
        assert (
            summarize_result(run_search(evaluate_params, SPACE, TWENTY_TRIALS, 0, journal=path))
            == expected
        )
        assert len([json.loads(line) for line in path.read_text().splitlines()]) == 20


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_run_search_resumes_after_a_signal(signal_number, tmp_path):
    "The child is this file, run as a script. It blocks in its 14th trial, once TPE has begun."
    path = tmp_path / "journal"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, __file__, path], **pipes) as child:
        assert child.stdout.readline() == b"training\n"
        child.send_signal(signal_number)
    assert list(tmp_path.iterdir()) == [path] and len(path.read_text().splitlines()) == 13
    resumed = run_search(evaluate_params, SPACE, TWENTY_TRIALS, 0, journal=path)
    assert summarize_result(resumed) == summarize_result(
        run_search(evaluate_params, SPACE, TWENTY_TRIALS, 0)
    )


@pytest.mark.parametrize("space, seed", [(SPACE, 1), (fix_params(SPACE, {"layer": list}), 0)])
def test_trial_log_rejects_a_different_search(space, seed, tmp_path):
    run_search(evaluate_params, SPACE, BUDGETS["smoke"], 0, journal=tmp_path / "journal")
    with pytest.raises(ValueError, match="other settings, data or seed"):
        run_search(evaluate_params, space, TWENTY_TRIALS, seed, journal=tmp_path / "journal")


def test_run_search_prints_only_with_a_description(capfd):
    verbosity = optuna.logging.get_verbosity()
    run_search(evaluate_params, SPACE, TWENTY_TRIALS, 0)
    assert capfd.readouterr() == ("", "") and optuna.logging.get_verbosity() == verbosity
    run_search(evaluate_params, SPACE, TWENTY_TRIALS, 0, description="Example")
    assert "Example" in capfd.readouterr().err


@pytest.mark.parametrize(
    "constraint, valid_values, invalid_values",
    [
        (BOOLEAN, [True, np.False_], [1, "no"]),
        (POSITIVE_INTEGER, [1, np.int64(3)], [0, 2.0, "2"]),
        (NON_NEGATIVE, [0, 1e9], [-1e-9, np.inf, np.nan, None]),
        (FRACTION, [0, np.float32(0.5)], [1, -0.1]),
    ],
)
def test_fix_params_checks_the_constraint(constraint, valid_values, invalid_values):
    space = {"x": Setting(None, constraint=constraint)}
    assert [fix_params(space, {"x": value})["x"].default for value in valid_values] == valid_values
    for value in invalid_values:
        with pytest.raises(ValueError, match="x must be .*, got"):
            fix_params(space, {"x": value})


@pytest.mark.parametrize("name", BUDGETS)
def test_stored_budget_without_optional_keys_gets_the_named_limits(name):
    stored = {"name": name, "trials": 3, "patience": 4, "max_epochs": 5, "default_first": True}
    budget = deserialize_budget(stored)
    assert (budget.max_knn_candidates is None) == (name == "paper")
    assert budget.max_boosting_rounds == (20 if name == "smoke" else 2000)
    assert serialize_budget(budget) == stored


if __name__ == "__main__":
    import time

    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it

    def block_in_trial_14(params, seed):
        if seed == derive_trial_seed(0, 13):
            print("training", flush=True)
            time.sleep(60)
        return evaluate_params(params, seed)

    run_search(block_in_trial_14, SPACE, TWENTY_TRIALS, 0, journal=sys.argv[1])
