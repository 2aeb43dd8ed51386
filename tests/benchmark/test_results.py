"""`ResultStore`: pending changes, merges, and files without a `split` column."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from tango_nb.benchmark.results import (
    Job,
    ResultStore,
    make_failure_row,
    read_results,
    serialize_job,
)

PUBLISHED_RESULTS = Path(__file__).parents[2] / "outputs" / "results.csv"


@pytest.fixture
def store(tmp_path):
    return ResultStore(tmp_path)


def make_job(split="paper", dataset="credit-g"):
    return Job(dataset, "xgboost", "smoke", 42, split)


def make_row(job, fingerprint="a"):
    return serialize_job(job) | {"fingerprint": fingerprint, "status": "ok", "test": 0.1 + 0.2}


def read_text_frame(path):
    return pd.read_csv(path, dtype=str, na_filter=False)


def test_merge_adds_the_split_column_and_preserves_every_value(store):
    original = read_text_frame(PUBLISHED_RESULTS).query("dataset < 'c' and split == 'paper'")
    original = original.drop(columns="split").reset_index(drop=True)
    original.to_csv(store.path, index=False)
    assert set(read_results(store.path).split) == {"paper"}
    assert len(store.read_rows("anneal")) == (original.dataset == "anneal").sum() > 0

    store.upsert_row(make_row(make_job(split=3)))
    store.merge_pending_changes()
    merged = read_text_frame(store.path)
    assert list(merged.split) == ["paper"] * len(original) + ["3"]
    pd.testing.assert_frame_equal(merged.drop(columns="split")[:-1], original)
    assert read_results(store.path).test.iloc[-1] == 0.1 + 0.2


def test_pending_changes_are_readable_without_rewriting_the_file(store):
    store.upsert_row(make_failure_row(make_job(0), "failed", "Out of memory"))
    store.merge_pending_changes()
    content = store.path.read_bytes()

    assert store.reset_job(make_job(0), "a") is None
    store.upsert_row(make_row(make_job(1)))
    store.merge_pending_changes(min_age_seconds=3600)
    assert store.path.read_bytes() == content
    assert list(ResultStore(store.root).read_rows("credit-g")) == [make_job(1)]
    assert list(read_results(store.path).split) == ["1"]


def test_concurrent_writers_leave_one_sorted_file(store):
    jobs = [make_job(split, name) for name in ("anneal", "churn") for split in ("paper", 2, 10, 11)]

    def write_and_merge(job):
        ResultStore(store.root).upsert_row(make_row(job))
        ResultStore(store.root).merge_pending_changes()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_merge, reversed(jobs)))
    frame = read_text_frame(store.path)
    assert list(zip(frame.dataset, frame.split)) == [(job.dataset, str(job.split)) for job in jobs]
    assert store.read_pending_changes() == []


def test_merge_can_be_repeated_after_a_kill(store, tmp_path_factory):
    store.upsert_row(make_row(make_job(), "old"))
    store.upsert_row(make_row(make_job(), "new"))
    pending_directory = store.root / "runs" / "pending"
    backup = shutil.copytree(pending_directory, tmp_path_factory.mktemp("backup") / "pending")
    store.merge_pending_changes()

    shutil.copytree(backup, pending_directory, dirs_exist_ok=True)  # killed before deleting them
    (pending_directory / ".0a1b2c3d.churn.csv").write_text("dataset,met")  # killed while writing
    store.merge_pending_changes()
    assert list(read_results(store.path).fingerprint) == ["new"]
    superseded = read_results(store.superseded_path)
    assert list(zip(superseded.fingerprint, superseded.status)) == [("old", "ok")]


def test_read_rows_detects_an_edited_file(store):
    for split in (0, 1):
        store.upsert_row(make_row(make_job(split)))
    store.merge_pending_changes()
    assert len(store.read_rows("credit-g")) == 2
    edited = read_text_frame(store.path)[1:]
    edited.to_csv(store.path, index=False, quoting=1, lineterminator="\r\n", encoding="utf-8-sig")
    assert list(store.read_rows("credit-g")) == [make_job(1)]
