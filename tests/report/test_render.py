import json
import subprocess
import sys
from pathlib import Path

import nbformat
from synthetic_results import ROOT, run_report_command

from tango_nb.report.evidence import StudyResults
from tango_nb.report.render import REPORT_NOTEBOOKS
from tango_nb.report.summary import Headlines, make_headline_table, read_published_findings


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_text(path):
    return path.read_text(encoding="utf-8")


def read_tour_findings(root):
    cells = nbformat.read(root / "nbs/index.ipynb", as_version=4).cells
    (cell,) = (cell for cell in cells if "read_published_findings()" in cell.source)
    return cell.outputs[0].data["text/markdown"]


def get_cells_without_outputs(notebook):
    return [cell | {"outputs": None} for cell in notebook["cells"]]


def test_render_report_writes_only_to_output_directory(repository):
    (repository / "outputs/local/results.csv").unlink()
    (repository / "outputs/local/tables").mkdir()
    (repository / "outputs/local/tables/notes.md").write_text("notes")
    before = read_files(repository)
    output = run_report_command()
    after = read_files(repository)
    assert all(after[name] == content for name, content in before.items())
    assert all(name.startswith("outputs/local/") for name in after.keys() - before.keys())
    assert "its macro-F1 is 4." in output and "Results: outputs/results.csv" in output
    file_names = {Path(name).name for name in after}
    assert {f"table_{number:02}.tex" for number in (1, 2, 3, 4, 5, 15, 16, 17, 18)} <= file_names
    assert {"claims.png", "scatter.png", "critical_difference.png", "verdicts.md"} <= file_names


def test_publish_report_updates_only_generated_content(repository):
    local_files = read_files(repository / "outputs/local")
    run_report_command("--publish")
    assert read_files(repository / "outputs/local") == local_files
    old_verdicts = read_text(ROOT / "outputs/tables/verdicts.md")
    new_verdicts = read_text(repository / "outputs/tables/verdicts.md")
    assert "its macro-F1 is 4." in new_verdicts and new_verdicts != old_verdicts
    expected_readme = read_text(ROOT / "README.md")
    for old_text, new_text in zip(old_verdicts.split("\n\n", 1), new_verdicts.split("\n\n", 1)):
        expected_readme = expected_readme.replace(old_text, new_text)
    assert read_text(repository / "README.md") == expected_readme
    assert read_tour_findings(repository) == new_verdicts
    for name in REPORT_NOTEBOOKS:
        old = json.loads(read_text(ROOT / "nbs/experiments" / name))
        new = json.loads(read_text(repository / "nbs/experiments" / name))
        assert get_cells_without_outputs(new) == get_cells_without_outputs(old)
        assert new["metadata"] == old["metadata"] and new != old
        assert str(repository) not in json.dumps(new) and '"stderr"' not in json.dumps(new)


def test_published_verdicts_match_published_results(monkeypatch):
    monkeypatch.chdir(ROOT)
    published = read_published_findings()
    hint = "run `tango report --publish`"
    assert published.strip() == make_headline_table(Headlines(StudyResults())).to_markdown(), hint
    assert all(text in read_text(ROOT / "README.md") for text in published.split("\n\n", 1)), hint
    assert published == read_tour_findings(ROOT), hint


def test_report_modules_do_not_import_torch():
    modules = [
        "figures",
        "cost",
        "comparison",
        "paper_tables",
        "explanations",
        "replication",
        "summary",
        "writer",
        "render",
    ]
    code = f"import sys, tango_nb.cli; from tango_nb.report import {', '.join(modules)}"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
