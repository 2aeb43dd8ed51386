"""Batch faults, with real processes: the `tango` command, papermill, kernels and Dask."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from importlib.resources import files
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest
from toy_methods import TRIAL_COUNT

from tango_nb.benchmark.batch import plan_batch
from tango_nb.benchmark.jobs import Run
from tango_nb.benchmark.results import SCORE_COLUMNS, read_results

TANGO_PATH = str(Path(sys.executable).with_name("tango"))
NOTEBOOK_PATH = str(files("tango_nb.experiments") / "run_dataset.ipynb")
RESULTS_PATH = "outputs/local/results.csv"
WINE, IRIS, CANCER = "sklearn:wine", "sklearn:iris", "sklearn:breast_cancer"


@pytest.fixture
def start_process(tmp_path, monkeypatch):
    "Start commands in a directory that contains a user's methods and no model weights."
    shutil.copy(Path(__file__).with_name("toy_methods.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("TANGO_WEIGHTS", str(tmp_path))
    processes = []

    def start_process(*command, **env):
        processes.append(
            subprocess.Popen(
                command,
                env=os.environ | env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        )
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def wait_for_exit(process, status=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_trial_log():
    "Return the PID, parent PID and thread count of each trial that `LoggingMethod` started."
    log = Path("trials.log")
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def has_exited(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_papermill(start_process, output_path, **parameters):
    options = [argument for name, value in parameters.items() for argument in ("-p", name, value)]
    return start_process(
        sys.executable, "-m", "papermill", NOTEBOOK_PATH, output_path, "--log-output", *options
    )


def assert_scores_match_uninterrupted_run(datasets):
    runs = [
        Run(name, "toy_methods:NoisyCentroidMethod", "smoke", output_dir="uninterrupted")
        for name in datasets
    ]
    expected = pd.concat([run.frame() for run in runs]).set_index("dataset")
    actual = (
        read_results(RESULTS_PATH)
        .query("method == 'toy_methods:LoggingMethod'")
        .set_index("dataset")
    )
    columns = ["status", *SCORE_COLUMNS, "params", "trials"]
    pd.testing.assert_frame_equal(
        actual.loc[datasets, columns], expected[columns], check_exact=True
    )


def test_search_resumes_after_sigint_and_sigkill(start_process):
    command = [
        TANGO_PATH,
        "run",
        WINE,
        "--methods",
        "toy_methods:LoggingMethod",
        "--budget",
        "smoke",
    ]
    for trial_number, signal_number, status in [(3, signal.SIGINT, 130), (6, signal.SIGKILL, -9)]:
        Path(f"block-{trial_number}").touch()
        process = start_process(*command)
        wait_until(lambda trial_number=trial_number: len(read_trial_log()) == trial_number)
        process.send_signal(signal_number)
        assert "Traceback" not in wait_for_exit(process, status)
        wait_until(lambda: has_exited(read_trial_log()[-1][0]))
        assert not Path(RESULTS_PATH).exists()

    output = wait_for_exit(start_process(*command))
    assert_scores_match_uninterrupted_run([WINE])
    # Each signal lost the running trial. An earlier best trial is trained once more.
    assert len(read_trial_log()) - TRIAL_COUNT in (2, 3)
    assert f"{read_results(RESULTS_PATH).test[0]:.3f}" in output and "15 test rows" in output
    assert Path(output.partition("Notebook: ")[2].splitlines()[0]).is_file()
    test_files = {
        "toy_methods.py",
        "__pycache__",
        "trials.log",
        "block-3",
        "block-6",
        "uninterrupted",
    }
    assert set(os.listdir()) - test_files == {"outputs"} and os.listdir("outputs") == ["local"]


def test_batch_continues_after_failures(start_process, tmp_path):
    # The user's `python3` kernel belongs to another Python, and this one is not on the PATH.
    spec = tmp_path / "jupyter/kernels/python3/kernel.json"
    spec.parent.mkdir(parents=True)
    spec.write_text(json.dumps({"argv": ["/bin/false"], "display_name": "", "language": "python"}))
    env = {"JUPYTER_PATH": str(tmp_path / "jupyter"), "PATH": "/bin", "OMP_NUM_THREADS": ""}
    names = [
        "DivergingMethod",
        "SigkillDependentMethod",
        "OutOfMemoryMethod",
        "UnavailableMethod",
        "LoggingMethod",
    ]
    methods = ",".join([*(f"toy_methods:{name}" for name in names), "mitra"])
    output_path = 'a "{b}" c'
    command = [
        TANGO_PATH,
        "run",
        WINE,
        CANCER,
        "--methods",
        methods,
        "--budget",
        "smoke",
        "--jobs",
        "2",
    ]
    output = wait_for_exit(start_process(*command, "--output-dir", output_path, **env), status=1)

    rows = read_results(f"{output_path}/results.csv")
    rows = rows.set_index(["dataset", rows.method.str.removeprefix("toy_methods:")])
    expected = dict(
        DivergingMethod="ok",
        SigkillMethod="ok",
        SigkillDependentMethod="ok",
        LoggingMethod="ok",
        OutOfMemoryMethod="failed",
    )
    expected |= dict(UnavailableMethod="unavailable", mitra="unavailable")
    assert rows.status[CANCER].to_dict() == expected
    assert rows.status[WINE].to_dict() == expected | dict(
        SigkillMethod="failed", SigkillDependentMethod="failed"
    )
    assert rows[SCORE_COLUMNS].notna().eq(rows.status == "ok", axis=0).all(axis=None)
    assert (
        "kernel died during toy_methods:SigkillMethod"
        in rows.reason[WINE, "SigkillDependentMethod"]
    )
    assert "MemoryError" in rows.reason[WINE, "OutOfMemoryMethod"]
    assert rows.reason[WINE, "UnavailableMethod"] == "'=Needs the toy extra. Run: pip install toy"
    assert re.search("make foundation|hf download", rows.reason[WINE, "mitra"])
    assert rows.trials[WINE, "DivergingMethod"] == TRIAL_COUNT
    assert "Jobs: 6 ok, 4 failed, 4 unavailable" in output and "Traceback" not in output
    assert all(1 <= int(threads) <= max(1, os.cpu_count() // 2) for *_, threads in read_trial_log())
    assert len(list(Path(output_path).glob("runs/*/*/run_dataset.ipynb"))) == 2


def test_batch_runs_all_splits_in_one_kernel_after_a_crash(start_process):
    methods = "toy_methods:SigkillMethod,toy_methods:LoggingMethod"
    options = ["--methods", methods, "--budget", "smoke", "--splits", "0-2"]
    output = wait_for_exit(start_process(TANGO_PATH, "run", WINE, *options), status=1)

    rows = pd.read_csv(RESULTS_PATH)  # not `read_results`: the file itself must be complete
    assert list(rows.split) == [0, 1, 2] * 2
    assert list(rows.status) == ["ok"] * 3 + ["failed"] * 3
    assert rows.reason[3:].str.contains("SigkillMethod on split 0").all()
    assert len({pid for pid, *_ in read_trial_log()}) == 1
    assert f"{rows.test.mean():.3f}" in output and "3 of 3" in output and "0 of 3" in output
    notebook = Path(output.partition("Notebook: ")[2].splitlines()[0]).read_text()
    assert notebook.count('"image/png"') == 2  # the scores of all splits, and the first's search


def test_batch_runs_all_seeds_in_one_kernel(start_process):
    command = [TANGO_PATH, "run", WINE, "--methods", "toy_methods:LoggingMethod", "--splits", "0"]
    output = wait_for_exit(start_process(*command, "--seed", "7,1-2"))

    rows = read_results(RESULTS_PATH)
    assert list(rows.seed) == [1, 2, 7] and set(rows.status) == {"ok"}
    assert len({pid for pid, *_ in read_trial_log()}) == 1
    assert re.findall(r"^Seed (\d+)", output, re.MULTILINE) == ["7", "1", "2"]
    (task,) = plan_batch([WINE], "toy_methods:LoggingMethod", seed="1-3", splits=0)
    assert [job.seed for job in task.pending_jobs] == [3]


def test_concurrent_papermills_share_a_job_and_an_edit_makes_it_stale(start_process):
    Path("block-2").touch()
    settings = dict(dataset=WINE, methods="toy_methods:LoggingMethod,xgboost", budget="smoke")
    processes = [start_papermill(start_process, "a.ipynb", **settings)]
    wait_until(read_trial_log)  # kernels that launch at the same moment can pick the same TCP port
    processes.append(start_papermill(start_process, "b.ipynb", **settings))

    def is_training(name):  # papermill saves the notebook as each cell starts
        text = Path(name).read_text() if Path(name).exists() else ""
        return "15 test rows" in text

    wait_until(
        lambda: len(read_trial_log()) == 2 and is_training("a.ipynb") and is_training("b.ipynb")
    )
    time.sleep(2.5)  # the bar is redrawn meanwhile
    Path("block-2").unlink()
    for name, process in zip(("a.ipynb", "b.ipynb"), processes):
        assert (
            wait_for_exit(process).count("HTML object") <= 3
        )  # the bar, the scores and the best parameters
        text = Path(name).read_text()
        assert text.count("<progress") == 1 and "2 of 2 jobs" in text
        assert text.count('"image/png"') == 3  # scores, curves, searches: also where none trained
    assert (
        len(read_trial_log()) == TRIAL_COUNT
        and len({kernel for kernel, *_ in read_trial_log()}) == 1
    )
    assert_scores_match_uninterrupted_run([WINE])

    module = Path("toy_methods.py")
    before = Path(RESULTS_PATH).read_text()
    dry_run = [
        TANGO_PATH,
        "run",
        WINE,
        "--methods",
        settings["methods"],
        "--budget",
        "smoke",
        "--dry-run",
    ]
    module.write_text(module.read_text() + "\n# A comment changes nothing.\n")
    assert wait_for_exit(start_process(*dry_run)) == "Jobs left: 0 of 2\n"
    module.write_text(module.read_text().replace("centroids + noise", "centroids + noise / 2"))
    assert (
        wait_for_exit(start_process(*dry_run))
        == f"{WINE}: toy_methods:LoggingMethod (stale)\nJobs left: 1 of 2\n"
    )
    assert Path(RESULTS_PATH).read_text() == before


def test_dask_batch_resumes_after_a_worker_is_killed(start_process, tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the `cluster` extra")
    (tmp_path / "elsewhere").mkdir()
    os.chdir("elsewhere")  # the workers' working directory differs from the user's
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its bare HTTP server: a free port
        local_directory=tmp_path / "elsewhere",
    ) as cluster:
        os.chdir(tmp_path)
        workers = {nanny.pid for nanny in cluster.workers.values()}
        sockets = [s for pid in (*workers, None) for s in psutil.Process(pid).net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}

        Path("block-3").touch()
        options = ["--methods", "toy_methods:LoggingMethod", "--budget", "smoke"]
        batch = start_process(
            TANGO_PATH, "run", WINE, IRIS, *options, "--scheduler", cluster.scheduler_address
        )
        wait_until(lambda: len(read_trial_log()) >= 3)
        kernel, worker, _ = read_trial_log()[2]
        assert int(worker) in workers
        os.kill(int(worker), signal.SIGKILL)
        assert "Jobs: 2 ok, 0 failed" in wait_for_exit(batch)
    assert has_exited(kernel)
    assert_scores_match_uninterrupted_run([WINE, IRIS])


def test_full_disk_leaves_no_partial_file(start_process):
    script = f"""
import resource, signal
from tango_nb.benchmark.batch import plan_batch
from tango_nb.benchmark.jobs import Run
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
Run({IRIS!r}, "toy_methods:NoisyCentroidMethod", "smoke").frame()
for limit in (400, 1100):  # no file may grow past this: first the journal fails, then the rest
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        print(Run({WINE!r}, "toy_methods:LoggingMethod", "smoke").frame().reason[0])
    except OSError as error:
        print(error)
"""
    assert (
        wait_for_exit(start_process(sys.executable, "-B", "-c", script)).count("File too large")
        == 2
    )
    assert read_results(RESULTS_PATH).set_index("dataset").status.to_dict() == {
        IRIS: "ok",
        WINE: "failed",
    }
    assert not list(Path("outputs").rglob(".*"))
    Run(WINE, "toy_methods:LoggingMethod", "smoke").frame()
    assert_scores_match_uninterrupted_run([WINE])


def test_batch_marks_an_undownloadable_dataset_unavailable(start_process):
    env = {"TANGO_DATA": "", "TANGO_CACHE": "cache", "no_proxy": "127.0.0.1"}
    with socket.socket() as unlistening_socket:  # bound by this test, so connections are refused
        unlistening_socket.bind(("127.0.0.1", 0))
        Path("offline.py").write_text(  # the kernel imports it before it loads the dataset
            "from toy_methods import NoisyCentroidMethod\n"
            "from tango_nb.data import download\n"
            f"download.ARCHIVE_URL = 'http://127.0.0.1:{unlistening_socket.getsockname()[1]}'\n"
        )
        output = wait_for_exit(
            start_process(
                TANGO_PATH, "run", "michiganacc", "--methods", "offline:NoisyCentroidMethod", **env
            ),
            1,
        )
    row = read_results(RESULTS_PATH).iloc[0]
    assert (row.dataset, row.status) == ("train_0261_analc", "unavailable")
    assert "archive" in row.reason and "archive" in output and "Traceback" not in output


def test_notebook_rejects_a_misspelled_parameter(start_process):
    output = wait_for_exit(
        start_papermill(start_process, "out.ipynb", buget="smoke", methods="xgboost"), status=1
    )
    assert "Unknown parameter 'buget'. Did you mean 'budget'?" in output
    assert not Path("outputs").exists()


def test_help_imports_no_heavy_library(start_process):
    imported = wait_for_exit(
        start_process(TANGO_PATH, "run", "--help", PYTHONPROFILEIMPORTTIME="1")
    )
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "click" in modules
    assert not modules & {"torch", "torch_geometric", "pandas", "numpy", "sklearn", "papermill"}


def test_notebook_installs_the_package_only_if_it_is_missing(start_process, tmp_path):
    cell = [c.source for c in nbformat.read(NOTEBOOK_PATH, 4).cells if c.cell_type == "code"][1]
    target = tmp_path / "site"
    target.mkdir()
    env = {"PIP_TARGET": str(target), "PIP_NO_INDEX": "1", "PYTHONPATH": str(target)}

    def start_install_cell(source):  # -S hides everything that is installed
        script = f"source = {source!r}\n{cell}\nimport tango_nb\nprint(tango_nb.origin)"
        return start_process(sys.executable, "-S", "-c", script, **env)

    assert "Set `source` above" in wait_for_exit(start_install_cell(""), status=1)
    output = wait_for_exit(start_install_cell("tango_nb"), status=1)  # a path, never an index name
    assert f"{tmp_path / 'tango_nb'}' does not exist" in output

    name = "tango_nb-0-py3-none-any.whl"
    info = "tango_nb-0.dist-info"
    with zipfile.ZipFile(name, "w") as wheel:
        wheel.writestr("tango_nb/__init__.py", "origin = 'the wheel'")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tango_nb\nVersion: 0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    assert wait_for_exit(start_install_cell(name)) == "the wheel\n"
    assert wait_for_exit(start_install_cell("")) == "the wheel\n"
