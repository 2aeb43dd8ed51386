"""The export is current, links resolve, and stored outputs are clean."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import papermill
import pytest

ROOT = Path(__file__).parents[2]
NOTEBOOKS = [
    p
    for p in sorted(ROOT.glob("nbs/**/*.ipynb"))
    if not {"outputs", ".ipynb_checkpoints"} & set(p.relative_to(ROOT).parts)
]


def read_modules(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.glob("tango_nb/**/*.py")}


def read_cells(path):
    return json.loads(path.read_bytes())["cells"]


def test_export_is_current(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    exported, stored = read_modules(tmp_path), read_modules(ROOT)
    stale = sorted(name for name in exported | stored if exported.get(name) != stored.get(name))
    assert exported and not stale, "run `make export`"


def test_departures_guide_lists_every_note():
    listed = "".join(
        read_cells(ROOT / "nbs/guides/departures.ipynb")[-1]["outputs"][0]["data"]["text/markdown"]
    )
    notes = re.findall(r"NOTE\[DIFF\] (.*)", "\n".join(read_modules(ROOT).values()))
    assert notes and not [note for note in notes if note not in listed], "rerun the guide"


@pytest.mark.parametrize("path", [ROOT / "README.md", *NOTEBOOKS], ids=lambda path: path.stem)
def test_relative_links_resolve(path):
    if path.suffix == ".md":
        text = path.read_text()
    else:
        text = "\n".join(
            "".join(c["source"]) for c in read_cells(path) if c["cell_type"] == "markdown"
        )
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert not [link for link in links if not (path.parent / link).exists()]


def test_stored_outputs_have_no_error_warning_or_local_path():
    for path in NOTEBOOKS:
        for output in (output for cell in read_cells(path) for output in cell.get("outputs", [])):
            assert output["output_type"] != "error" and output.get("name") != "stderr", path.name
            output.get("data", {}).pop("image/png", None)
            assert not re.search(r"site-packages|/tmp/|/home/|/root/", json.dumps(output)), (
                path.name
            )
            assert f"{ROOT}/" not in json.dumps(output), path.name


@pytest.mark.parametrize(
    "name, parameters, figure_count",
    [
        ("speed", {"device": "cpu", "stored_only": True}, 2),
        ("tango_plus", {}, 2),
        ("baselines", {}, 0),
    ],
)
def test_experiment_finds_published_measurements_current(name, parameters, figure_count, tmp_path):
    "With no case left to measure, the run must leave the files as they are."

    def read_measurements():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.csv")}

    ignored = shutil.ignore_patterns("local", "runs")
    shutil.copytree(ROOT / "outputs", tmp_path, ignore=ignored, dirs_exist_ok=True)
    published, source = read_measurements(), ROOT / f"nbs/experiments/{name}.ipynb"
    parameters = parameters | {"output_dir": str(tmp_path)}
    notebook = papermill.execute_notebook(source, None, parameters, progress_bar=False, cwd=ROOT)
    assert read_measurements() == published, "rerun the notebook, and commit what it measures"
    assert json.dumps(notebook).count('"image/png"') == figure_count


def test_baselines_notebook_runs_without_outlier_datasets(tmp_path):
    header, *lines = (ROOT / "outputs/results.csv").read_text().splitlines(keepends=True)
    results = tmp_path / "results.csv"
    results.write_text(header + "".join(line for line in lines if line.startswith("credit-g,")))
    parameters = {"results": str(results), "output_dir": str(tmp_path)}
    source = ROOT / "nbs/experiments/baselines.ipynb"
    papermill.execute_notebook(source, None, parameters, progress_bar=False, cwd=ROOT)
    assert list(tmp_path.rglob("*.csv")) == [results]
