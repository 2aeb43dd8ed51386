"""A package imports only from lower layers, and the module graph has no cycle."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = [  # lowest first, as the directories of nbs/ are numbered
    "plain",  # exported from nbs/tutorials/
    "utils",
    "data",
    "ops",
    "graphs",
    "models",
    "training",
    "plus",
    "methods",
    "evaluation",
    "benchmark",
    "profiling",
    "report",
    "user_data",
    "cli",
    "testing",
    "docs",
]


def read_import_graph():
    "Map each module to the package's modules that it imports, including inside functions."
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.glob("tango_nb/**/*.py")
        if path.stem != "_modidx"
    }
    graph = {}
    for module, path in paths.items():
        package = ".".join(path.relative_to(ROOT).parent.parts)
        imported = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                for submodule in (f"{source}.{alias.name}" for alias in node.names):
                    imported.add(submodule if submodule in paths else source)
        graph[module] = imported & paths.keys()
    return graph


def get_layer_index(module):
    "The top-level package exposes the estimators lazily, so it ranks with `methods`."
    return LAYERS.index("methods" if module == "tango_nb" else module.split(".")[1])


def test_packages_import_only_from_lower_layers():
    edges = [(module, other) for module, others in read_import_graph().items() for other in others]
    assert ("tango_nb.graphs.static", "tango_nb.graphs.graph") in edges
    assert not [edge for edge in edges if get_layer_index(edge[0]) < get_layer_index(edge[1])]


def test_modules_have_no_import_cycle():
    order = list(TopologicalSorter(read_import_graph()).static_order())  # raises CycleError
    assert order.index("tango_nb.methods.base") < order.index("tango_nb.methods.tango")


def test_notebook_directories_follow_the_layer_order():
    names = [path.stem.partition("_")[2] for path in sorted(ROOT.glob("nbs/[0-9]*"))]
    assert names == LAYERS[1:]
