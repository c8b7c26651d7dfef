"""Batches of any width and block size: how to pose them, and what LAPACK makes of them."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import scipy.sparse

from .oracle import uniform


@dataclass(frozen=True)
class Problem:
    """`entries` is indexed by (diagonal, system, point, row, column), and aligned by row."""

    entries: np.ndarray
    lower: int
    periodic: bool = False

    @classmethod
    def random(cls, rng, widths, systems, m, p=1, dtype=np.float64, periodic=False, dominant=True):
        count = sum(widths) + 1
        entries = uniform(rng, (count, systems, m, p, p), dtype)
        if dominant:
            signs = rng.choice([-1, 1], (systems, m, p, 1))
            entries[widths[0]] += 1.5 * (count * p + 1) * signs * np.eye(p)
        return cls(entries, widths[0], periodic)

    @property
    def offsets(self):
        return range(-self.lower, len(self.entries) - self.lower)

    def vectors(self, rng, systems=None):
        """Random ones, by (system, point, unknown)."""
        _, own, m, p, _ = self.entries.shape
        return uniform(rng, (systems or own, m, p), self.entries.dtype)

    def with_entries(self, entries):
        return replace(self, entries=entries.astype(self.entries.dtype))

    def with_pivots_moved(self, points):
        """With the main diagonal's entries moved aside at each of the `points` and the next."""
        entries, main = self.entries.copy(), self.lower
        for i in points:
            entries[[main, main + 1], :, i] = entries[[main + 1, main], :, i]
            entries[[main, main - 1], :, i + 1] = entries[[main - 1, main], :, i + 1]
        return self.with_entries(entries)

    def matrix(self, system, trans="N"):
        """One of the matrices, sparse and in double precision."""
        entries = self.entries[:, system % self.entries.shape[1]]
        _, m, p, _ = entries.shape
        k, i, r, c = np.indices(entries.shape)
        j = i + k - self.lower
        inside = self.periodic | ((j >= 0) & (j < m))
        places = (i * p + r)[inside], (j % max(m, 1) * p + c)[inside]
        values = entries[inside].astype(np.result_type(entries, np.float64))
        A = scipy.sparse.csr_array((values, places), (m * p, m * p))
        return {"N": A, "T": A.T, "H": A.T.conj()}[trans].tocsr()

    def times(self, x, trans="N"):
        """The products, in double precision."""
        m, total = x.shape[1], 0
        x = x.astype(np.result_type(x, np.float64))
        for offset, blocks in zip(self.offsets, self.entries, strict=True):
            columns = np.arange(m) + offset
            blocks = blocks * (self.periodic | (columns == columns % m))[:, None, None]
            if trans == "N":
                total += (blocks * x[:, columns % m, None]).sum(-1)
            else:
                blocks = blocks.conj() if trans == "H" else blocks
                total += np.roll((blocks * x[..., None]).sum(-2), offset, 1)
        return total

    def lapack(self, system, b, trans="N"):
        """LAPACK's solution of one system with its rows equilibrated, in the problem's dtype."""
        A, (m, p) = self.matrix(system, trans), b.shape
        scales = 1 / np.maximum.reduceat(abs(A.data), A.indptr[:-1])
        points = np.arange(m)
        if self.periodic:  # from both ends by turns, which leaves a plain band
            points = np.stack([points, points[::-1]], 1).ravel()[:m]
        order = (points[:, None] * p + np.arange(p)).ravel()
        A, place = A.tocoo(), np.argsort(order)
        rows, columns = place[A.row], place[A.col]
        width = int(abs(rows - columns).max())
        ab = np.zeros((2 * width + 1, m * p), b.dtype)
        ab[width + rows - columns, columns] = A.data * scales[A.row]
        x = np.empty(m * p, b.dtype)
        rhs = (scales * b.ravel())[order].astype(b.dtype)
        x[order] = scipy.linalg.solve_banded((width, width), ab, rhs)
        return x.reshape(m, p)

    def solve(self, solver, B, *, factored=False, interleaved=False, trans="N", **options):
        """Through the public function that suits, with systems along the first or the last axis."""
        axis, p = int(not interleaved), B.shape[-1]

        def laid_out(array):
            array = array if p > 1 else array.reshape(array.shape[:2])
            return np.ascontiguousarray(array.swapaxes(0, 1)) if interleaved else array

        diagonals = [laid_out(each) for each in self.entries]
        widths = self.lower, self.offsets[-1]
        name = {(1, 1): "tridiagonal", (2, 2): "pentadiagonal"}.get(widths, "banded")
        if name == "banded":
            ab = [np.roll(each, k, axis) for k, each in zip(self.offsets, diagonals, strict=True)]
            diagonals = [widths, np.array(ab[::-1])]
        name = "block_" * (p > 1) + name
        options |= {"axis": axis, "periodic": self.periodic}
        if factored:
            factor = solver.call("factor_" + name, *diagonals, **options)
            x = solver.apply(factor, laid_out(B), trans=trans)
        else:
            x = solver.call("solve_" + name, *diagonals, laid_out(B), trans=trans, **options)
        return (x.swapaxes(0, 1) if interleaved else x).reshape(B.shape)


def error(x, expected):
    """Relative and in the max norm, for each system."""
    return abs(x - expected).max((-1, -2)) / abs(expected).max((-1, -2))
