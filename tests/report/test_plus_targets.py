"""The TANGO+ experiment reports only current rows, and gives no verdict on partial results."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from tango_nb.benchmark import registry
from tango_nb.profiling.plus_experiment import make_plus_measurements
from tango_nb.report.leaderboard import load_reference_errors
from tango_nb.report.plus_targets import tabulate_targets

PUBLISHED_DIRECTORY = Path(__file__).parents[2] / "outputs/plus"


def write_rows(part, rows):
    "Store `rows` as the results of the first cases of `part`."
    records = [
        case | row | {"fingerprint": part.fingerprint()} for case, row in zip(part.cases, rows)
    ]
    pd.DataFrame(records).to_csv(part.path, index=False)


def write_error_ratios(part, ratios):
    reference = load_reference_errors()[[case["dataset"] for case in part.cases]]
    write_rows(part, [{"error": ratio * error} for ratio, error in zip(ratios, reference)])


@pytest.fixture
def parts(tmp_path):
    return make_plus_measurements(tmp_path)


def test_targets_compare_complete_parts_with_their_limits(parts):
    write_error_ratios(parts["small"], [0.97] * 30)
    write_error_ratios(parts["stored_rows"], [0.95] * 30)
    write_rows(parts["memorization"], [{"log_loss": loss} for loss in (0.62, 0.66, 0.3, 0.3)])
    write_rows(parts["growth"], [{"seconds": s, "peak_gib": s / 200} for s in (1, 10, 1000)])
    table = tabulate_targets(parts).query("measured != ''")
    assert table[["measured", "verdict"]].to_numpy().tolist() == [
        ["0.970", "met"],
        ["0.970", "missed"],
        ["2.1%", "missed"],
        ["0.620", "met"],
        ["5.0 GiB", "met"],
        ["2.00", "missed"],
    ]


def test_targets_have_no_verdict_on_partial_results(parts):
    write_error_ratios(parts["small"], [0.5] * 29)
    write_rows(parts["growth"], [{"seconds": 1, "peak_gib": 1}])
    table = tabulate_targets(parts)
    assert table.iloc[0].tolist() == ["≤ 0.975", "0.500", "29 of 30 cases measured"]
    assert not table.verdict.isin(["met", "missed"]).any()


def test_parts_ignore_rows_of_another_revision(parts, tmp_path, monkeypatch):
    write_error_ratios(parts["small"], [0.5])
    assert len(parts["small"].read()) == 1
    spec = registry.METHODS["tango_plus"]
    monkeypatch.setitem(registry.METHODS, "tango_plus", replace(spec, revision=spec.revision + 1))
    assert make_plus_measurements(tmp_path)["small"].read().empty


def test_published_rows_are_current():
    parts = {part.path: part for part in make_plus_measurements(PUBLISHED_DIRECTORY).values()}
    paths = list(PUBLISHED_DIRECTORY.rglob("*.csv"))
    assert paths
    for path in paths:
        assert len(parts[path].read()) == len(pd.read_csv(path)), f"{path.name} has stale rows"
