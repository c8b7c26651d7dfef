"""Solve A x = b for a Matrix Market file, with b made from a random x."""

import argparse
import io
import sys
import time

import numpy as np
import scipy.io

import mcsparse

SAMPLE = """%%MatrixMarket matrix coordinate real symmetric
3 3 5
1 1 4
2 1 -1
2 2 4
3 2 -1
3 3 4
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help=".mtx or .mtx.gz; without one, a small sample is used")
path = parser.parse_args().file
try:
    A = scipy.io.mmread(path or io.StringIO(SAMPLE), spmatrix=False)
    b = A @ np.random.default_rng(0).random(A.shape[1])
    start = time.perf_counter()
    solution = mcsparse.solve(A, b)
except (OSError, EOFError, ValueError) as error:  # mcsparse's failures are ValueErrors too
    sys.exit(f"{path}: {error}")
seconds = time.perf_counter() - start

print(f"{A.shape[0]} rows, preconditioned by {solution.M!r}")
print(f"{solution.method}: {solution.iterations} iterations in {seconds:.3f} s")
print(f"residual {np.linalg.norm(A @ solution.x - b):.1e}, against {np.linalg.norm(b):.1e} for b")
