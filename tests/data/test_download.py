"""Both downloaders, against a loopback server that imitates OpenML and Google Drive."""

import hashlib
import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import _openml

from tango_nb.data import download
from tango_nb.data.datasets import describe_mismatch, load_dataset
from tango_nb.data.download import download_dataset, find_dataset_path
from tango_nb.utils.errors import UnavailableError

OPENML, DRIVE = "credit-g", "train_0261_analc"  # 1,000 and 108 rows in the paper
FILES = {OPENML: "/data.arff", DRIVE: "/archive"}
for_both_hosts = pytest.mark.parametrize("name", FILES)


def make_arff(row_count, padding_names):
    header = [
        "@RELATION table",
        "@ATTRIBUTE good_or_bad_customer {good, bad}",
        "@ATTRIBUTE amount REAL",
        "@ATTRIBUTE rate {1, 2}",
        "@ATTRIBUTE share {'1 - 10%', none}",
        "@ATTRIBUTE grade {0.0, 1.5, nan}",
        "@ATTRIBUTE city {nan, Nancy}",
        *(f"@ATTRIBUTE {name} REAL" for name in padding_names),
        "@DATA",
    ]
    rows = [
        f"good,{i},1,'1 - 10%',1.5,nan" if i % 2 else "bad,?,2,none,nan,Nancy"
        for i in range(row_count)
    ]
    return "\n".join(header + [row + ",0" * len(padding_names) for row in rows]).encode()


def make_archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, row_count in files.items():
            padding = ",".join("01"[: 2 if "User" in name else 1])  # the paper's feature count
            text = f"month,x,{padding},y\n"
            text += "".join(f"m{i % 12},{i},{padding},{i / 200}\n" for i in range(row_count))
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


ARCHIVE = {
    "data/finetune-bin/train_0261_analc_in_the_other_task.csv": 5,
    "data/finetune-reg/._train_0261_analcatdata.csv": 5,
    "data/finetune-reg/train_0261_analcatdata.csv": 108,
    "data/finetune-reg/User_Knowledge.csv": 403,
}


class MockServer(ThreadingHTTPServer):
    "Serves `pages`. Those named in `truncated` stop halfway, and all take `delay` seconds."

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.truncated, self.requests, self.delay = set(), [], 0
        self.set_pages()

    def set_pages(self, row_count=1000, files=ARCHIVE, feature_count=20):
        nominal_names = ["rate", "share", "grade", "city"]
        padding_names = [f"padding_{j}" for j in range(feature_count - 5)]
        content = make_arff(row_count, padding_names)
        names = ["good_or_bad_customer", "amount", *nominal_names, *padding_names]
        description = {
            "status": "active",
            "format": "ARFF",
            "url": f"{self.url}/data.arff",
            "md5_checksum": hashlib.md5(content).hexdigest(),
            "description": "",
        }
        features = [
            {
                "index": str(j),
                "name": name,
                "data_type": "nominal" if j == 0 or name in nominal_names else "numeric",
                "is_target": json.dumps(j == 0),
                "is_ignore": "false",
                "is_row_identifier": "false",
                "number_of_missing_values": "0",
            }
            for j, name in enumerate(names)
        ]
        responses = {
            "/info/46918": {"data_set_description": description},
            "/features/46918": {"data_features": {"feature": features}},
            "/qualities/46918": {"data_qualities": {"quality": []}},
        }
        self.pages = {path: json.dumps(response).encode() for path, response in responses.items()}
        self.pages |= {"/data.arff": content, "/archive": make_archive(files)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.pages:
            return self.send_error(503)
        time.sleep(self.server.delay)
        page = self.server.pages[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page[: len(page) // 2] if self.path in self.server.truncated else page)

    def log_message(self, *args):
        pass


def redirect_downloads(monkeypatch, url):
    monkeypatch.setattr(download, "ARCHIVE_URL", f"{url}/archive")
    for page in "info", "features", "qualities":
        monkeypatch.setattr(_openml, f"_DATA_{page.upper()}", f"{url}/{page}/{{}}")


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    "Every test here has an empty cache, no mirror, and both downloaders redirected to loopback."
    monkeypatch.delenv("TANGO_DATA", raising=False)
    monkeypatch.setenv("TANGO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(_openml, "time", SimpleNamespace(sleep=lambda seconds: None))
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        redirect_downloads(monkeypatch, server.url)
        yield server
        server.shutdown()


def list_cached_files():
    return [
        path.name for path in download.get_cache_directory().rglob("*.*") if path.suffix != ".lock"
    ]


def test_load_dataset_downloads_from_openml():
    data = load_dataset(OPENML)
    assert data.comparable and len(data.train) == 801
    assert data.y.tolist() == ["bad", "good"] * 500
    assert data.X.share.tolist() == ["none", "1 - 10%"] * 500
    np.testing.assert_equal(data.X[["amount", "rate"]][:2].to_numpy(), [[np.nan, 2], [1, 1]])


def test_load_dataset_reads_openml_nan_category_as_missing():
    X = load_dataset(OPENML).X
    np.testing.assert_equal(X.grade[:2].to_numpy(), [np.nan, 1.5])  # a numeric column
    assert list(X.city.cat.categories) == ["Nancy"] and X.city.isna().sum() == 500


def test_load_dataset_downloads_archive_once(server):
    data = load_dataset(DRIVE)
    assert data.comparable and len(data.train) == 89
    assert data.y.tolist() == [i / 200 for i in range(108)]
    assert data.X.dtypes.astype(str).to_dict() == {
        "month": "category",
        "x": "float64",
        "0": "float64",
    }
    assert load_dataset("User Knowledge").comparable
    assert server.requests == ["/archive"]


@for_both_hosts
def test_download_reuses_cache_and_accepts_it_as_mirror(server, name, monkeypatch, tmp_path):
    assert find_dataset_path(name) is None
    path = download_dataset(name)
    server.requests.clear()
    assert download_dataset(name) == find_dataset_path(name) == path
    monkeypatch.setenv("TANGO_DATA", str(download.get_cache_directory()))
    monkeypatch.setenv("TANGO_CACHE", str(tmp_path / "other"))
    assert download_dataset(name) == path
    assert not server.requests and not (tmp_path / "other").exists()


def test_download_never_writes_to_mirror(monkeypatch, tmp_path):
    (tmp_path / "mirror").mkdir()
    monkeypatch.setenv("TANGO_DATA", str(tmp_path / "mirror"))
    assert download_dataset(DRIVE).is_relative_to(download.get_cache_directory())
    assert not list((tmp_path / "mirror").iterdir())


def test_load_dataset_rejects_missing_mirror(monkeypatch, tmp_path):
    monkeypatch.setenv("TANGO_DATA", str(tmp_path / "mirorr"))
    with pytest.raises(ValueError, match="TANGO_DATA.*mirorr"):
        load_dataset(OPENML)


@for_both_hosts
@pytest.mark.parametrize("fault", ["error page", "empty", "error status", "truncated"])
def test_download_failure_leaves_no_file_and_can_be_retried(server, name, fault):
    if fault == "truncated":
        server.truncated.add(FILES[name])
    elif fault == "error status":
        del server.pages[FILES[name]]
    else:
        server.pages[FILES[name]] = b"" if fault == "empty" else b"<html>Quota exceeded</html>"
    with pytest.raises(UnavailableError, match="tango datasets --download"):
        load_dataset(name)
    assert list_cached_files() == []
    server.truncated.clear()
    server.set_pages()
    assert load_dataset(name).comparable


@pytest.mark.parametrize("page", [b"<html>Down for maintenance</html>", b'{"error": {}}'])
def test_download_reports_invalid_openml_description(server, page):
    server.pages["/info/46918"] = page
    with pytest.raises(UnavailableError, match="OpenML"):
        download_dataset(OPENML)


@pytest.mark.parametrize("page", ["/info/46918", "/data.arff"])
def test_download_reports_openml_outage(server, page):
    del server.pages[page]
    with pytest.raises(UnavailableError, match="503.*outage.*again later"):
        download_dataset(OPENML)


@for_both_hosts
def test_download_times_out_on_a_stalled_server(server, name, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    server.delay = 2
    with pytest.raises(UnavailableError, match="timed out"):
        download_dataset(name)
    assert socket.getdefaulttimeout() is None and list_cached_files() == []


@for_both_hosts
def test_download_reports_connection_failure(name, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound, but not accepting connections
        redirect_downloads(monkeypatch, f"http://127.0.0.1:{closed.getsockname()[1]}")
        remedy = "where there is a network" if name == OPENML else "--download --archive"
        with pytest.raises(UnavailableError, match=remedy):
            load_dataset(name)
    assert list_cached_files() == []


@for_both_hosts
def test_load_dataset_warns_of_different_row_count(server, name):
    server.set_pages(row_count=100, files={f"finetune-reg/{DRIVE}.csv": 100})
    with pytest.warns(UserWarning, match="82 training rows where the paper has (801|89)"):
        data = load_dataset(name)
    assert not data.comparable and data.caveat == describe_mismatch(name)


@pytest.mark.parametrize("feature_count", [19, 25])
def test_load_dataset_warns_of_different_feature_count(server, feature_count):
    server.set_pages(feature_count=feature_count)
    with pytest.warns(UserWarning, match=f"{feature_count} features where the paper has 20"):
        assert not load_dataset(OPENML).comparable


def test_download_reads_local_archive_without_network(server, tmp_path):
    path = tmp_path / "mine.tar.gz"
    for broken in b"<html></html>", make_archive(ARCHIVE)[:-400]:
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="mine.tar.gz can't be read"):
            download_dataset(DRIVE, archive=path)
    with pytest.raises(ValueError, match="absent.tar.gz can't be read"):
        download_dataset(DRIVE, archive=tmp_path / "absent.tar.gz")
    path.write_bytes(make_archive(ARCHIVE))
    assert len(pd.read_parquet(download_dataset(DRIVE, archive=path))) == 108
    assert not server.requests


def test_download_lists_candidates_unless_one_member_matches(server):
    server.set_pages(files={f"finetune-reg/{DRIVE}_{end}.csv": 108 for end in "ab"})
    with pytest.raises(UnavailableError, match="2 files.*analc_a.csv.*analc_b.csv"):
        download_dataset(DRIVE)
    with pytest.raises(UnavailableError, match="0 files.*analc_a.csv"):
        download_dataset("ph-data")


def test_load_dataset_names_corrupt_file():
    path = download_dataset(DRIVE)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match=f"{DRIVE}.parquet is not a valid"):
        load_dataset(DRIVE)


def test_download_is_shared_between_processes_after_a_kill(server):
    def start_process():
        code = (
            f"from tango_nb.data import download as d; d.ARCHIVE_URL = '{server.url}/archive';"
            f"assert len(d.pd.read_parquet(d.download_dataset('{DRIVE}'))) == 108"
        )
        return subprocess.Popen([sys.executable, "-c", code], env=os.environ)

    server.delay = 1
    first = start_process()
    while not server.requests and first.poll() is None:
        time.sleep(0.01)
    first.kill()  # while it holds the locks
    first.wait()
    assert [process.wait(60) for process in [start_process(), start_process()]] == [0, 0]
    assert server.requests == ["/archive"] * 2
    assert sorted(list_cached_files()) == [download.ARCHIVE_NAME, f"{DRIVE}.parquet"]
