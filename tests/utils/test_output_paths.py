"""Which files may be replaced, and what replacing one preserves."""

import os
import signal
import stat
import subprocess
import sys

import pandas as pd
import pytest

from tango_nb.utils.io import write_bytes_atomically
from tango_nb.utils.output_paths import MODEL_FILE, PREDICTION_FILE, check_output_path


def write_frame(path, columns):
    frame = pd.DataFrame([range(len(columns))], columns=columns)
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, sep="\t" if path.suffix == ".tsv" else ",", index=False)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
@pytest.mark.parametrize(
    "columns",
    [["prediction"], ["a, b", "prediction", "probability_x"], ["line\nbreak", "prediction"]],
)
def test_earlier_predictions_are_replaceable_only_by_predictions(columns, suffix, tmp_path):
    path = write_frame(tmp_path / f"out{suffix}", columns)
    assert check_output_path(path, PREDICTION_FILE) == path
    with pytest.raises(ValueError, match="not a TANGO model file"):
        check_output_path(path, MODEL_FILE)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
@pytest.mark.parametrize("columns", [["id", "name"], ["prediction", "notes"], ["probability_x"]])
def test_unrelated_table_is_replaceable_only_with_force(columns, suffix, tmp_path):
    path = write_frame(tmp_path / f"out{suffix}", columns)
    with pytest.raises(ValueError, match="force=True"):
        check_output_path(path, PREDICTION_FILE)
    assert check_output_path(path, PREDICTION_FILE, force=True) == path


@pytest.mark.parametrize("kind", [MODEL_FILE, PREDICTION_FILE])
@pytest.mark.parametrize("content", [b"\n", b"PAR1", b"PK\x03\x04\xff", bytes(99), b"\xef\xbb\xbf"])
def test_binary_file_is_not_replaceable(content, kind, tmp_path):
    (path := tmp_path / "out.csv").write_bytes(content)
    with pytest.raises(ValueError, match="force=True"):
        check_output_path(path, kind)


def test_force_does_not_override_inputs_or_read_only_files(tmp_path):
    path = write_frame(tmp_path / "out.csv", ["prediction"])
    (link := tmp_path / "link.csv").symlink_to(path)
    with pytest.raises(ValueError, match="overwrite the input"):
        check_output_path(link, PREDICTION_FILE, True, [path])
    path.chmod(0o444)
    with pytest.raises(ValueError, match="read-only"):
        check_output_path(link, PREDICTION_FILE, True)
    with pytest.raises(ValueError, match="regular file"):
        check_output_path(tmp_path, PREDICTION_FILE, True)


@pytest.mark.parametrize("has_unnamed_files", [True, False])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_write_preserves_mode_and_link(mode, has_unnamed_files, tmp_path, monkeypatch):
    if not has_unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / "model").write_text("old")
    path.chmod(mode)
    (link := tmp_path / "latest").symlink_to("model")
    write_bytes_atomically("~/latest", b"new")
    assert link.is_symlink() and path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert sorted(os.listdir(tmp_path)) == ["latest", "model"]


@pytest.mark.skipif(sys.platform != "linux", reason="requires O_TMPFILE")
def test_killed_write_leaves_no_copy(tmp_path):
    (path := tmp_path / "model").write_text("old")
    code = (
        "import os, signal, sys; from tango_nb.utils.io import write_bytes_atomically;"
        "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL);"
        "write_bytes_atomically(sys.argv[1], b'new')"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    assert os.listdir(tmp_path) == ["model"] and path.read_text() == "old"
