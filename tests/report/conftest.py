import shutil

import pandas as pd
import pytest
from synthetic_results import CORE_DATASETS, NAME_WITH_MARKUP, ROOT, make_results, write_results


@pytest.fixture
def repository(tmp_path, monkeypatch):
    "Change to a copy of the repository with synthetic published and local results."
    shutil.copytree(ROOT / "nbs/experiments", tmp_path / "nbs/experiments")
    shutil.copy(ROOT / "README.md", tmp_path)
    shutil.copy(ROOT / "nbs/index.ipynb", tmp_path / "nbs")
    extra_seeds = [make_results(datasets=CORE_DATASETS, seed=seed) for seed in (1, 2)]
    write_results(pd.concat([make_results(), *extra_seeds]), tmp_path / "outputs/results.csv")
    local_runs = [
        make_results({NAME_WITH_MARKUP: 20}, CORE_DATASETS.head(3), seed=seed) for seed in (42, 1)
    ]
    write_results(pd.concat(local_runs), tmp_path / "outputs/local/results.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path
