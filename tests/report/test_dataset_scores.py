import numpy as np
import pandas as pd
import pytest
from synthetic_results import CORE_DATASETS, make_results, write_results

from tango_nb.benchmark.results import read_results
from tango_nb.data.datasets import load_dataset
from tango_nb.report.dataset_scores import SplitGroup, format_score_table, make_score_table

pytestmark = pytest.mark.frames


@pytest.mark.parametrize("splits", [["paper"], ["0", "1"]])
def test_score_table_shows_the_published_score_of_the_same_jobs(repository, splits):
    rows = make_results({"xgboost": 0, "catboost": 0}, CORE_DATASETS.head(1), noise=0)
    rows = pd.concat([rows.assign(split=split) for split in splits], ignore_index=True)
    rows = rows.assign(fingerprint=rows.method + rows.split, precision="bf16")
    results = read_results(write_results(rows, repository / "outputs/results.csv"))
    results["test"] = 0.9
    results.loc[np.flatnonzero(results.method == "catboost")[0], "fingerprint"] = "changed"
    table = format_score_table(make_score_table(SplitGroup(results, load_dataset("sklearn:iris"))))
    columns = ["test", "published test", "precision"]
    assert list(table.loc["xgboost", columns]) == ["0.900", "0.500", "bf16"]
    assert list(table.loc["catboost", columns]) == ["0.900", "", ""]
