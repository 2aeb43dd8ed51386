"""Plain scikit-learn estimators as `module:Class` and `module:instance` methods."""

import runpy
import sys
from types import ModuleType

import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

from tango_nb.benchmark.fingerprints import compute_method_fingerprint
from tango_nb.benchmark.jobs import Run

MODULE_SOURCE = """
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def scale(X):
    return X * 2

pipeline = make_pipeline(FunctionTransformer(scale), LogisticRegression(C=1.0))
"""


@pytest.mark.parametrize("dataset", ["sklearn:wine", "sklearn:diabetes"])
def test_sklearn_class_runs_on_both_tasks(dataset, tmp_path):
    row = Run(dataset, "sklearn.tree:DecisionTree", "smoke", output_dir=tmp_path).frame().iloc[0]
    assert row.status == "ok", row.reason
    assert '"min_samples_leaf": 1' in row.params
    assert Run(dataset, row.method, "smoke", output_dir=tmp_path).get_pending_jobs() == {}


def test_sklearn_class_scores_match_the_estimator_alone(tmp_path):
    method = "sklearn.discriminant_analysis:LinearDiscriminantAnalysis"  # invariant to scaling
    run = Run("sklearn:wine", method, "smoke", output_dir=tmp_path, split=0)
    X, y = run.data.X.iloc, run.data.y.iloc
    model = LinearDiscriminantAnalysis().fit(X[run.data.train], y[run.data.train])
    expected = log_loss(y[run.data.test], model.predict_proba(X[run.data.test]))
    assert run.frame().test_loss[0] == pytest.approx(expected, rel=1e-3)


def test_instance_fingerprint_is_stable_and_covers_parameters_and_code(tmp_path, monkeypatch):
    path = tmp_path / "my_models.py"
    modules = []  # kept alive, so that each copy of `scale` has its own address

    def compute_fingerprint(source, **params):
        path.write_text(source)
        modules.append(ModuleType("my_models"))
        vars(modules[-1]).update(runpy.run_path(str(path), run_name="my_models"))
        monkeypatch.setitem(sys.modules, "my_models", modules[-1])
        modules[-1].pipeline.set_params(**params)
        return compute_method_fingerprint("my_models:pipeline", "classification")

    expected = compute_fingerprint(MODULE_SOURCE)
    assert compute_fingerprint(MODULE_SOURCE + "# a comment") == expected
    assert compute_fingerprint(MODULE_SOURCE, logisticregression__C=2.0) != expected
    assert compute_fingerprint(MODULE_SOURCE.replace("X * 2", "X * 30")) != expected
