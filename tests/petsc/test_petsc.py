import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mcsparse.petsc import BlockJacobi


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
    assert results["after a breakdown"] == [1] * 6


def test_bad_keywords_raise_before_petsc_is_involved():
    with pytest.raises(TypeError, match="fill"):
        BlockJacobi(fill=1)
    with pytest.raises(ValueError, match="ordering"):
        BlockJacobi(ordering="best")
