"""The standalone notebooks follow settings.ini, and the API reference has the public names."""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest

import tango_nb
from tango_nb.docs.api_reference import format_api_reference
from tango_nb.docs.colab import (
    list_standalone_notebooks,
    read_repository_url,
    update_standalone_notebooks,
)

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(tmp_path):
    "A copy of the settings and the standalone notebooks."
    for path in [ROOT / "settings.ini", *list_standalone_notebooks(ROOT)]:
        copy = tmp_path / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    return tmp_path


def set_repository(root, url):
    path = root / "settings.ini"
    path.write_text(re.sub(r"(?m)^repository =.*", f"repository = {url}", path.read_text()))


def read_setup_cells(path):
    "Return the source of the parameters cell, and of the install cell that follows it."
    cells = nbformat.read(path, as_version=4).cells
    index = next(i for i, cell in enumerate(cells) if "parameters" in cell.metadata.get("tags", []))
    return cells[index].source, cells[index + 1].source


def test_standalone_notebooks_have_the_same_install_cell():
    _, expected = read_setup_cells(ROOT / "nbs/experiments/run_dataset.ipynb")
    assert '"pip", "install"' in expected
    paths = list_standalone_notebooks(ROOT)
    assert not [path.name for path in paths if read_setup_cells(path)[1] != expected]


def test_standalone_notebooks_follow_the_repository_setting(clone):
    assert not update_standalone_notebooks(clone), "run `make export`"


def test_update_standalone_notebooks_sets_badge_and_source_reversibly(clone):
    paths, original_url = list_standalone_notebooks(clone), read_repository_url(clone)
    original_notebooks = [nbformat.read(path, as_version=4) for path in paths]

    set_repository(clone, "https://github.com/owner/name.git")
    assert update_standalone_notebooks(clone) == paths
    for path in paths:
        target = f"/github/owner/name/blob/main/{path.relative_to(clone).as_posix()})"
        assert nbformat.read(path, as_version=4).cells[0].source.count(target) == 1
        assert 'source = "git+https://github.com/owner/name"' in read_setup_cells(path)[0]

    set_repository(clone, original_url)
    update_standalone_notebooks(clone)
    assert [nbformat.read(path, as_version=4) for path in paths] == original_notebooks


@pytest.mark.parametrize("url", ["git@github.com:owner/name", 'https://github.com/owner/na"me'])
def test_read_repository_url_rejects_other_forms(clone, url):
    set_repository(clone, url)
    with pytest.raises(ValueError, match="https://github.com/OWNER/NAME"):
        read_repository_url(clone)


def test_api_reference_has_public_names_and_resolved_links():
    page = format_api_reference()
    headings = re.findall(r"(?m)^#{3,4} `(\S+)` \{(#\S+)\}$", page)
    assert {*dir(tango_nb), "Method.fit", "register_conv"} <= {name for name, _ in headings}
    links = set(re.findall(r"\]\((#\S+?)\)", page))
    assert links and links <= {anchor for _, anchor in headings}


def test_links_to_sections_resolve():
    "An anchor is a heading with hyphens for its spaces, as in Jupyter."
    texts = {}
    for path in ROOT.glob("nbs/**/*.ipynb"):
        if not {"outputs", ".ipynb_checkpoints"} & set(path.relative_to(ROOT).parts):
            cells = json.loads(path.read_bytes())["cells"]
            sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown"]
            texts[path] = "\n".join(sources)
    anchors = {
        (path, heading.replace(" ", "-").replace("`", ""))
        for path, text in texts.items()
        for heading in re.findall(r"(?m)^#+ (.+)", text)
    }
    links = {
        ((path.parent / target).resolve() if target else path, anchor)
        for path, text in texts.items()
        for target, anchor in re.findall(r"\]\(([\w./]+\.ipynb)?#([^)]+)\)", text)
    }
    assert links and not links - anchors
