import pandas as pd
import pytest
from synthetic_results import CORE_DATASETS, REVERSED_GAINS, make_results, write_results

from tango_nb.report.paper_tables import make_coverage_table
from tango_nb.report.replication import make_rule_table
from tango_nb.report.scores import read_runs

pytestmark = pytest.mark.frames


def test_read_runs_excludes_numbered_splits(tmp_path):
    paper_rows = make_results(datasets=CORE_DATASETS)
    fold_rows = [make_results(REVERSED_GAINS, CORE_DATASETS).assign(split=i) for i in range(2)]
    expected = read_runs(write_results(paper_rows, tmp_path / "paper.csv"))
    actual = read_runs(write_results(pd.concat([*fold_rows, paper_rows]), tmp_path / "mixed.csv"))
    assert len(actual) == len(paper_rows)
    assert make_rule_table(actual, "default") == make_rule_table(expected, "default")
    assert make_coverage_table(actual) == make_coverage_table(expected)


def test_read_runs_without_split_column_returns_all_rows(tmp_path):
    path = write_results(make_results(datasets=CORE_DATASETS), tmp_path / "results.csv")
    rows = pd.read_csv(path).drop(columns="split")
    rows.to_csv(path, index=False)
    assert list(read_runs(path).split) == ["paper"] * len(rows)
