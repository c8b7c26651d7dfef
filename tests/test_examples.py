"""Every example, docstring and page of the manual runs as it stands."""

import doctest
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mcsparse

ROOT = Path(__file__).resolve().parents[1]


def run_program(path, folder, *arguments):
    for module in re.findall(r"^(?:from|import) (\w+)", path.read_text("utf-8"), re.MULTILINE):
        if not importlib.util.find_spec(module):
            pytest.skip(f"needs {module}")
    command = [sys.executable, path, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(path, tmp_path):
    result = run_program(path, tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout or any(tmp_path.iterdir())


def test_the_matrix_market_example_names_a_bad_file(tmp_path):
    (tmp_path / "notes.mtx").write_text("not a matrix\n")
    result = run_program(ROOT / "examples" / "solve_matrix_market.py", tmp_path, "notes.mtx")
    assert result.returncode == 1
    assert result.stderr.startswith("notes.mtx: ")


@pytest.mark.parametrize("name", mcsparse.__all__)
def test_docstrings(name):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(getattr(mcsparse, name), globs={"mcsparse": mcsparse}):
        runner.run(test)
    assert runner.tries or not name.islower()  # each function has an example
    assert not runner.failures


# The one fragment in clusters.md needs a PETSc solver around it, which tests/petsc supplies.
PAGES = [
    path.relative_to(ROOT).as_posix()
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in path.read_text("utf-8") and path.name != "clusters.md"
]


@pytest.mark.parametrize("page", PAGES)
def test_pages(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    if "gpu" in page and not pytest.importorskip("cupy").cuda.is_available():
        pytest.skip("needs a GPU")
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    result = run_program(tmp_path / "page.py", tmp_path)
    assert result.returncode == 0, result.stderr
