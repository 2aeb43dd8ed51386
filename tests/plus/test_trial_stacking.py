"""A TANGO+ search stacks the learners of its best trials."""

from dataclasses import replace

import numpy as np
import pytest
from factories import make_dataset, make_estimator

from tango_nb import TangoClassifier, load_model
from tango_nb.methods import trainers
from tango_nb.training.metrics import find_best_threshold
from tango_nb.training.search import BUDGETS


def make_search(**arguments):
    budget = replace(BUDGETS["fast"], trials=3)
    params = {"neighbours": False, "feature_nodes": False}
    return make_estimator("plus", TangoClassifier, 2, params, budget=budget, **arguments)


def test_search_stacks_several_trials_and_round_trips(tmp_path):
    X, y = make_dataset()
    model = make_search(metric="macro_f1").fit(X, y)
    assert len(model.model_.learners) > 2 and len(model.history_) == 3
    assert model.threshold_ == find_best_threshold(y == "yes", model.out_of_fold_[:, 1])
    model.save(tmp_path / "model.tango")
    loaded = load_model(tmp_path / "model.tango")
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("store_training_rows", [False, True])
def test_stack_without_stored_rows_has_one_gaussian_process(store_training_rows):
    model = make_search(store_training_rows=store_training_rows)
    model.set_params(params={"encoder": False, "leaves": False}).fit(*make_dataset(60))
    assert (len(model.model_.learners) > 1) == store_training_rows


def test_interrupted_search_resumes_to_the_same_stack(tmp_path, monkeypatch):
    X, y = make_dataset()
    expected = make_search().fit(X, y).predict_proba(X)
    journal, train_plus = tmp_path / "journal.jsonl", trainers.train_plus

    def interrupt_third_trial(*arguments):
        if journal.exists() and len(journal.read_text().splitlines()) == 2:
            raise KeyboardInterrupt
        return train_plus(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainers, "train_plus", interrupt_third_trial)
        make_search().fit(X, y, journal=journal)
    assert np.array_equal(make_search().fit(X, y, journal=journal).predict_proba(X), expected)


def test_mlp_follows_sample_weights():
    "Each row appears once with each label, so only the weights decide."
    X, y = make_dataset(100)
    is_yes = np.asarray(y == "yes")
    params = {"neighbours": False, "feature_nodes": False, "leaves": False}
    model = make_estimator("plus", TangoClassifier, 30, params, pipeline="paper")
    model.fit(
        X.iloc[np.tile(np.arange(100), 2)],
        np.concatenate([is_yes, ~is_yes]),
        sample_weight=np.repeat([9, 1], 100),
    )
    assert model.score(X, is_yes) > 0.85
