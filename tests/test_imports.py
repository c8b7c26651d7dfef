"""The package's layers. Imports inside functions, or for types alone, count too."""

import graphlib
import re
from pathlib import Path

import mcsparse

PACKAGE = Path(mcsparse.__file__).parent
IMPORT = re.compile(
    r"^ *(?:from (mcsparse[\w.]*) c?import (\([^)]*\)|.*)|c?import (mcsparse[\w.]*))", re.MULTILINE
)
# What a back end may know: the argument rules, and the contracts with the types that they name.
SHARED = re.compile(
    r"mcsparse\.(_arguments|_backends|_errors|\w+\.interface|_sparse.csr|_banded.band)"
)


def import_graph():
    paths = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd", ".pxi")]
    graph = {module_name(path): set() for path in paths}
    for path in paths:
        source = re.sub(r'(?s)""".*?"""', "", path.read_text(encoding="utf-8"))
        for parent, names, whole in IMPORT.findall(source):
            for name in re.findall(r"\w+", re.sub(r"#.*| as \w+", "", names)) or [""]:
                child = f"{parent}.{name}"
                graph[module_name(path)].add(whole or (child if child in graph else parent))
    return {module: imported - {module} for module, imported in graph.items()}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def test_there_are_no_import_circles():
    order = list(graphlib.TopologicalSorter(import_graph()).static_order())
    assert order.index("mcsparse._arguments") < order.index("mcsparse")


def test_no_back_end_imports_the_algorithms_above_it():
    back_ends = "mcsparse._cpu", "mcsparse._cuda"
    upward = [
        (module, name)
        for module, imported in import_graph().items()
        for name in imported
        if module.startswith(back_ends)
        and not (name.startswith(back_ends) or SHARED.fullmatch(name))
    ]
    assert upward == []
