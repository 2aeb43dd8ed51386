import shutil
import subprocess

import pytest
from synthetic_results import NAME_WITH_MARKUP, make_results

from tango_nb.report.comparison import compare
from tango_nb.report.formatting import Bold, ReportTable
from tango_nb.report.writer import ReportWriter


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_to_latex_output_compiles(tmp_path):
    tables = compare({"a_b.csv": make_results({NAME_WITH_MARKUP: 1, "tango": 0})}, [])
    rows = [["[a]"], ["*b"], [Bold(NAME_WITH_MARKUP)]]
    tables.append(ReportTable(NAME_WITH_MARKUP, [NAME_WITH_MARKUP], rows))
    ReportWriter(tmp_path).write_tables("all", tables)
    (tmp_path / "page.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}"
        r"\begin{document}\input{tables/all}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "page.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
