"""TANGO+ imports none of the slow libraries that it doesn't use."""

import subprocess
import sys

from factories import make_dataset

CODE = """
import sys
from tango_nb.cli import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""
UNUSED_BY_FIT = {"torch_geometric", "matplotlib", "networkx", "xgboost", "catboost"}
UNUSED_BY_PREDICT = UNUSED_BY_FIT | {
    "scipy.optimize",
    "scipy.stats",
    "sklearn.metrics",
    "sklearn.tree",
    "torch._dynamo",
}


def list_imported_modules(*arguments):
    command = [sys.executable, "-c", CODE, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and not result.stderr, result.stderr
    modules = result.stdout.split()
    assert "torch" in modules
    return set(modules)


def test_fit_and_predict_import_no_unused_library(tmp_path):
    X, y = make_dataset(60)
    X.assign(y=y).to_csv(file := tmp_path / "rows.csv", index=False)
    model = tmp_path / "model.tango"
    options = ["--target", "y", "--max-epochs", "1", "--param", "n_trees=3", "--device", "cpu"]
    assert not list_imported_modules("fit", file, "--out", model, *options) & UNUSED_BY_FIT
    assert not list_imported_modules("predict", model, file) & UNUSED_BY_PREDICT
