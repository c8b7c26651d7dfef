"""Write the fixture of a new pickle format. One that has been released must never be rewritten."""

import pickle
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import mcsparse
from mcsparse._operators.algebra import Diagonal, Product
from mcsparse._precond.dense import DenseLU
from mcsparse._precond.multigrid import Multigrid
from mcsparse._precond.on_host import OnHost
from mcsparse._precond.threshold import eliminate
from mcsparse._precond.threshold_analysis import analyze_elimination
from mcsparse._sparse.csr import as_csr
from mcsparse._stored import FORMAT

line = sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(4, 4))
A, b = sp.kronsum(line, line, format="csr"), np.arange(16.0)
csr, identity = as_csr(A), np.eye(2)

operators = {
    "ichol0": mcsparse.ichol0(A, ordering="rcm", shift=0.5),
    "ilu": mcsparse.ilu(A, matching=True),
    "icholt": mcsparse.icholt(A, drop_tol=0.01),
    "ilut": mcsparse.ilut(A, ordering=np.arange(16)[::-1]),
    "rchol": mcsparse.rchol(A, seed=3),
    "triangle": mcsparse.triangular_solver(A.astype(np.float32), lower=False),
    "algebra": 2 * mcsparse.ilu0(A).T + mcsparse.ichol0(A),
    "product": Product(Diagonal(b), DenseLU(csr)),
    "multigrid": Multigrid(csr, None),
    "eliminated": eliminate(csr, analyze_elimination(csr, "hermitian")),
    "linear solver": mcsparse.linear_solver(A),
}
banded = {
    "tridiagonal": mcsparse.factor_tridiagonal(-1, b + 3, -2, periodic=True, method="qr"),
    "band": mcsparse.factor_banded((2, 1), np.array([b, b + 40, b, -b])),
}
blocks = mcsparse.factor_block_tridiagonal(-identity, np.tile(4 + identity, (8, 1, 1)), identity)
stored = {
    "operators": {name: (M, M @ b) for name, M in operators.items()},
    "banded": {name: (factor, b, factor.solve(b)) for name, factor in banded.items()}
    | {"blocks": (blocks, b.reshape(8, 2), blocks.solve(b.reshape(8, 2)))},
    "analysis": mcsparse.analyze(A, ordering="color"),
    "solution": mcsparse.solve(A, b),
    "for the GPU": OnHost(operators["eliminated"]),
}
with Path(__file__).with_name(f"all-{FORMAT}.pickle").open("xb") as file:
    pickle.dump(stored, file, protocol=4)
