import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(
    not (importlib.util.find_spec("petsc4py") and shutil.which("mpiexec")),
    reason="needs petsc4py and mpiexec",
)
def test_block_jacobi_matches_petscs_own():
    script = Path(__file__).with_name("on_two_ranks.py")
    command = ["mpiexec", "-n", "2", sys.executable, script]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    results = json.loads(run.stdout.splitlines()[-1])
    assert results["ranks"] == 2
    for theirs, ours in results["counts"]:
        assert ours == theirs
    assert results["fails on every rank"]
