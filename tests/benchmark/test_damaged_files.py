"""A damaged file of an output directory is repaired, or named with its line."""

import errno
import fcntl
import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from tango_nb.benchmark.jobs import Run
from tango_nb.benchmark.results import (
    SCORE_COLUMNS,
    ResultStore,
    make_failure_row,
    read_results,
)
from tango_nb.methods.base import Method

METHOD = "toy_methods:NoisyCentroidMethod"


def make_run(directory, methods=METHOD, split="paper"):
    return Run("sklearn:breast_cancer", methods, "smoke", output_dir=directory, split=split)


@pytest.fixture
def run(tmp_path):
    "A finished run, whose results file also has a row for a numbered split."
    make_run(tmp_path, split=0).frame()
    run = make_run(tmp_path)
    run.frame()
    return run


@pytest.mark.filterwarnings("ignore:.*truncated or damaged")
def test_results_truncated_at_any_byte_are_restored(run):
    content = run.store.path.read_bytes()
    expected = read_results(run.store.path)
    for size in range(len(content)):
        run.store.path.write_bytes(content[:size])
        actual = read_results(run.store.path)
        if b"\n" in content[max(size - 1, 0) : size + 1]:  # only whole lines are missing
            assert actual.to_csv() == expected[: len(actual)].to_csv()
        else:
            assert run.store.path.read_bytes() == content
            assert actual.equals(expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-150] + bytes(150),
        lambda content: content[:-150] + b"\n",
        lambda content: content.replace(b",ok,,macro_f1,0.", b",ok,,macro_f1,0\xff", 1),
        lambda content: content.replace(b",ok,", b",ok,,", 1),
    ],
)
def test_run_restores_damaged_results_without_training(damage, run, monkeypatch):
    content = run.store.path.read_bytes()
    run.store.path.write_bytes(damage(content))
    monkeypatch.setattr(Method, "fit", None)
    with pytest.warns(UserWarning, match=r"results.csv, line \d, was truncated"):
        assert_frame_equal(make_run(run.store.root).frame(), run.frame())
    assert run.store.path.read_bytes() == content
    (backup_path,) = run.store.root.glob("runs/damaged/*")
    assert backup_path.read_bytes() == damage(content)


@pytest.mark.parametrize("suffix", ["", "\n", ",,,,,,,,,\n"])
def test_truncated_score_without_a_job_directory_is_named(suffix, tmp_path):
    content = Path(__file__).with_name("results_cut.csv").read_text() + suffix
    (path := tmp_path / "results.csv").write_text(content)
    run = make_run(tmp_path)
    for read in (lambda: read_results(path), run.get_pending_jobs, run.frame):
        with pytest.raises(ValueError, match="results.csv, line 2, is truncated"):
            read()
    assert path.read_text() == content


def test_repair_restores_the_fingerprint_that_the_line_names(run):
    directory = run.get_job_directory(METHOD).path
    other_path = shutil.copytree(directory, directory.with_name("other")) / "row.json"
    other_path.write_text(other_path.read_text().replace(run.get_fingerprint(METHOD), "other"))
    content = run.store.path.read_text()
    run.store.path.write_text(content[: content.index("macro_f1")])
    with pytest.warns(UserWarning, match="line 2"):
        read_results(run.store.path)
    assert run.store.path.read_text() == content


def test_truncated_failure_row_is_dropped(tmp_path):
    store = ResultStore(tmp_path)
    store.upsert_row(make_failure_row(make_run(tmp_path).get_job(METHOD), "failed", "No memory"))
    store.merge_pending_changes()
    store.path.write_text(store.path.read_text().partition("memory")[0])
    with pytest.warns(UserWarning, match="line 2"):
        assert list(make_run(tmp_path).frame().status) == ["ok"]


def test_truncated_pending_row_is_restored(tmp_path):
    run = make_run(tmp_path)
    run.run_job(METHOD)
    (path,) = tmp_path.glob("runs/pending/*")
    content = path.read_text()
    path.write_text(content[: content.index("macro_f1") + 12])
    with pytest.warns(UserWarning, match="cancer.csv, line 2"):
        run.store.merge_pending_changes()
    assert run.store.path.read_text() == content


@pytest.mark.parametrize("content", [b"", b'{"test": 0.9', b"{}", b"[]", bytes(200)])
def test_damaged_row_file_is_computed_again(content, run):
    (run.get_job_directory(METHOD).path / "row.json").write_bytes(content)
    run.store.path.unlink()
    with pytest.warns(UserWarning, match="row.json is damaged"):
        actual = make_run(run.store.root).frame()
    assert_frame_equal(actual[SCORE_COLUMNS], run.frame()[SCORE_COLUMNS])


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-30], lambda b: b[:300] + bytes(20) + b[320:]]
)
def test_damaged_predictions_are_computed_again(damage, tmp_path):
    expected = make_run(tmp_path / "intact", "xgboost_threshold").frame()
    (run := make_run(tmp_path, "xgboost")).frame()
    path = run.get_job_directory("xgboost").predictions_path
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match="predictions.npz is damaged"):
        actual = make_run(tmp_path, "xgboost_threshold").frame()
    assert_frame_equal(actual[SCORE_COLUMNS], expected[SCORE_COLUMNS])


@pytest.mark.parametrize("index", [0, 2, 5])
@pytest.mark.parametrize("damage", [lambda b: b[:-9] + b"\n", lambda b: b[:30] + bytes(9) + b[39:]])
def test_damaged_journal_line_is_repeated(damage, index, run):
    directory = run.get_job_directory(METHOD)
    expected_scores = run.load_details(METHOD)["history"]["score"]
    lines = directory.journal_path.read_bytes().splitlines(keepends=True)
    lines[index] = damage(lines[index])
    directory.journal_path.write_bytes(b"".join(lines))
    (directory.path / "row.json").unlink()
    run.store.path.unlink()
    with pytest.warns(UserWarning, match=f"journal.jsonl, line {index + 1}, is damaged"):
        actual = make_run(run.store.root).frame()
    assert_frame_equal(actual[SCORE_COLUMNS], run.frame()[SCORE_COLUMNS])
    assert run.load_details(METHOD)["history"]["score"] == expected_scores
    assert directory.count_finished_trials() == len(lines)


@pytest.mark.parametrize("content", ["id,name", "id,name\n1,Ada\n", '{"a": 1}\n'])
def test_unrelated_journal_is_named_and_preserved(content, tmp_path):
    run = make_run(tmp_path)
    path = run.get_job_directory(METHOD).journal_path
    path.parent.mkdir(parents=True)
    path.write_text(content)
    assert "line 1, is not a trial" in run.frame().reason[0]
    assert path.read_text() == content


def test_read_is_retried_on_a_stale_file_handle(run, monkeypatch):
    errors = [OSError(errno.ESTALE, "Stale file handle")] * 3
    open_path = Path.open

    def open_or_raise(path, *args, **kwargs):
        if errors:
            raise errors.pop()
        return open_path(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_or_raise)
    assert len(read_results(run.store.path)) == 2 and not errors


@pytest.mark.filterwarnings("ignore:.*flock")
def test_run_works_on_a_file_system_without_flock(tmp_path, monkeypatch):
    def raise_not_implemented(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", raise_not_implemented)
    assert list(make_run(tmp_path).frame().status) == ["ok"]


@pytest.mark.parametrize("archive", ["runs/superseded.csv", "superseded.csv", None])
def test_repair_does_not_restore_a_superseded_row(archive, run):
    store = run.store
    job = next(job for job in store.read_rows("sklearn:breast_cancer") if job.split == "paper")
    store.reset_job(job, "new fingerprint")
    if archive:
        store.merge_pending_changes()
        store.superseded_path.rename(store.root / archive)
    header, *_, last_line = store.path.read_text().splitlines(keepends=True)
    store.path.write_text(header + last_line[:-20])
    with pytest.warns(UserWarning, match="truncated or damaged"):
        assert list(read_results(store.path).split) == ["0"]
    assert ",paper," not in store.path.read_text()
