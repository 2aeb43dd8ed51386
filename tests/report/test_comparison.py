import pandas as pd
import pytest
from synthetic_results import (
    CORE_DATASETS,
    NAME_WITH_MARKUP,
    make_results,
    run_report_command,
    write_results,
)

from tango_nb.benchmark.results import COLUMNS, ResultStore
from tango_nb.report.comparison import compare, paper_scores, read_scores

pytestmark = pytest.mark.frames


def make_scores(method, scores_by_split):
    rows = pd.DataFrame(scores_by_split.items(), columns=["split", "test"])
    return rows.assign(
        dataset="credit-g", task="classification", method=method, budget="default", seed=42
    )


def get_table_lines(output):
    return [line for line in output.splitlines() if line.startswith("|")]


@pytest.mark.parametrize(
    "row, message",
    [
        ("credit-g,a,default,42,0.6,", "two scores for budget default, seed 42 and split paper"),
        ("credit-gg,a,default,1,0.6,", "Did you mean 'credit-g'"),
        ("credit-g,,default,1,0.6,", "has no method"),
        ("credit-g,a,quick,1,0.6,", "Unknown budget"),
        ("credit-g,a,default,1.5,0.6,", "seed must be a non-negative integer, got '1.5'"),
        ("credit-g,a,default,1,60%,", "test must be .* got '60%'"),
        ("diamonds,a,default,1,inf,", "test must be .* got 'inf'"),
        ("credit-g,a,default,1,0.6,r0f2", "split must be 'paper' or a split number, got 'r0f2'"),
    ],
)
def test_read_scores_rejects_invalid_row(tmp_path, row, message):
    path = tmp_path / "scores.csv"
    header = "dataset,method,budget,seed,test,split"
    path.write_text(f"{header}\ncredit-g,a,default,42,0.5,paper\n{row}\n")
    with pytest.raises(ValueError, match=message):
        read_scores(path)


def test_read_scores_requires_seed_column(tmp_path):
    make_scores("a", {"paper": 0.5}).drop(columns="seed").to_csv(tmp_path / "scores.csv")
    with pytest.raises(ValueError, match="has no column seed"):
        read_scores(tmp_path / "scores.csv")


def test_read_scores_is_independent_of_file_format(tmp_path):
    rows = make_results(datasets=CORE_DATASETS.head(2)).reindex(columns=COLUMNS)
    rows.loc[0, "status"] = "failed"
    rows.loc[1, "split"] = "3"
    expected = read_scores(write_results(rows, tmp_path / "results.csv"))
    rows.to_csv(tmp_path / "german.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    rows.to_excel(tmp_path / "workbook.xlsx", index=False)
    rows.to_parquet(tmp_path / "rows.parquet")
    assert len(expected) == len(rows) - 1
    for name in ("german.csv", "workbook.xlsx", "rows.parquet"):
        pd.testing.assert_frame_equal(read_scores(tmp_path / name), expected)


def test_read_scores_normalizes_split(tmp_path):
    path = tmp_path / "scores.csv"
    make_scores("a", {None: 0.5, 0: 0.6, 3.0: 0.7}).to_csv(path, index=False)
    assert list(read_scores(path).split) == ["paper", "0", "3"]
    make_scores("a", {0: 0.6}).drop(columns="split").to_csv(path, index=False)
    assert list(read_scores(path).split) == ["paper"]


def test_compare_averages_only_shared_splits():
    first = make_scores("a", {"paper": 1.0, "0": 0.5, "1": 0.7})
    second = make_scores("b", {"0": 0.6, "1": 0.8, "2": 0.0})
    [table] = compare({"first": first, "second": second}, [])
    assert table.rows[0] == ["credit-g", "2", "0.600 ± 0.141", "0.700 ± 0.141"]
    assert table.rows[1] == ["Rank-1 wins", "", "0", "1"]


def test_compare_does_not_rank_numbered_split_against_paper_scores():
    origins = {"yours": make_scores("a", {"0": 0.9}), "paper": paper_scores("default")}
    with pytest.raises(ValueError, match="no split in common"):
        compare(origins, ["a", "mitra"])


def test_compare_ranks_paper_and_numbered_splits_apart():
    scores = make_scores("a", {"paper": 1.0, "0": 0.5, "1": 0.7})
    paper_table, numbered_table = compare({"yours": scores}, [])
    assert paper_table.rows[0] == ["credit-g", "1", "1.000"]
    assert numbered_table.rows[0] == ["credit-g", "2", "0.600 ± 0.141"]


def test_read_scores_includes_pending_rows(tmp_path):
    store = ResultStore(tmp_path)
    row = {"dataset": "credit-g", "budget": "default", "seed": 42, "split": "paper"}
    row |= {"fingerprint": "0" * 12, "status": "ok", "test": 0.5}
    store.upsert_row(row | {"method": "xgboost"})
    store.merge_pending_changes()
    store.upsert_row(row | {"method": "catboost"})
    assert set(read_scores(store.path).method) == {"xgboost", "catboost"}


def test_compare_treats_missing_split_column_as_paper():
    first = make_scores("a", {"paper": 0.9}).drop(columns="split")
    second = make_scores("b", {"paper": 0.6, "0": 1.0})
    [table] = compare({"first": first, "second": second}, [])
    assert table.rows[0] == ["credit-g", "1", "0.900", "0.600"]


def test_report_command_ranks_local_and_published_runs(repository):
    methods = f"{NAME_WITH_MARKUP},tango,xgboost"
    lines = get_table_lines(
        run_report_command("--with", "outputs/results.csv", "--methods", methods)
    )
    assert lines[0].endswith("(yours) | TANGO (published) | XGBoost (published) |")
    assert {line.replace(r"\|", "").count("|") for line in lines} == {6}
    assert len(lines) == 2 + 3 + 5 and all(" | 2 | **0.6" in line for line in lines[2:5])
    assert lines[5] == "| Rank-1 wins |  | **3** | 0 | 0 |"
    latex = (repository / "outputs/local/tables/comparison.tex").read_text()
    assert r"\toprule" in latex and r"$\pm$" in latex and r"\input" not in latex
    assert not (repository / "outputs/tables").exists()


def test_report_command_ignores_unshared_splits(repository):
    path = repository / "outputs/local/results.csv"
    arguments = ["--with", "outputs/results.csv", "--methods", f"{NAME_WITH_MARKUP},tango"]
    expected = run_report_command(*arguments)
    rows = pd.read_csv(path)
    write_results(pd.concat([rows, rows.assign(split=0, test=0.1)]), path)
    assert run_report_command(*arguments) == expected


def test_report_command_uses_only_foundation_scores_below_paper_budget(repository):
    output = run_report_command("--with", "paper")
    assert "MITRA (paper)" in output and "TANGO" not in output
    runs = make_results({"tango": 0}, CORE_DATASETS, "paper")
    write_results(runs, repository / "outputs/local/results.csv")
    methods = "tango,mitra@paper"
    output = run_report_command("--with", "paper", "--budget", "paper", "--methods", methods)
    assert "| TANGO (yours) | TANGO (paper) | MITRA (paper) |" in output


@pytest.mark.parametrize(
    "options, message",
    [
        ("--with missing.csv", "missing.csv"),
        ("--with outputs/results.csv --methods tang", "Did you mean 'tango'"),
        ("--with outputs/results.csv --budget fast", "no scores at budget fast"),
        ("--output-dir missing", "no results file"),
    ],
)
def test_report_command_rejects_invalid_options(repository, options, message):
    assert message in run_report_command(*options.split(), expected_exit_code=1)


def test_compare_tests_the_first_column_against_the_others():
    datasets = CORE_DATASETS[CORE_DATASETS.task == "regression"]
    scores = make_results({"a": 5, "b": 0, "c": 5}, datasets, noise=0)
    [table] = compare({"yours": scores}, [])
    assert table.rows[-2][3:] == ["+5.00 (+5.00 to +5.00)", "+0.00 (+0.00 to +0.00)"]
    assert table.rows[-1][3:] == ["<0.001", "1.000"]  # twice 2 / 2**12
    assert table.rows[-4] == ["Average rank", "", "1.50", "3.00", "1.50"]
