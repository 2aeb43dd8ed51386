"""The notebook of `make gpu`, on a CPU and at the smallest budget."""

from importlib.resources import files
from pathlib import Path

import pandas as pd

from tango_nb.benchmark.notebooks import execute_notebook
from tango_nb.profiling.search_timing import NEURAL_METHODS


def test_gpu_speed_notebook_smoke(tmp_path):
    path = Path(str(files("tango_nb.experiments") / "gpu_speed.ipynb"))
    parameters = {"datasets": "sklearn:iris", "budget": "smoke", "device": "cpu"}
    execute_notebook(path, parameters | {"output_dir": str(tmp_path)})
    searches = pd.read_csv(tmp_path / "speed/CPU/searches.csv")
    assert list(searches.method) == NEURAL_METHODS and set(searches.trial_count) == {2}
    assert 0 < searches.search_seconds.sum() < searches.batch_seconds[0]
    fits = pd.read_csv(tmp_path / "speed/CPU/single_fits.csv")
    assert list(fits.variant) == ["SF", "SE", "DF", "DE"]
