"""Send a call on its way: at once for plain arrays, later for Dask's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsparse._arguments import Array
from mcsparse._backends import CPU
from mcsparse._banded import driver, labels, lazy, shapes
from mcsparse._banded.driver import Options
from mcsparse._banded.shapes import Kind
from mcsparse._cuda.streams import capturable


def solve(kind: Kind, operands: Sequence[Any], options: Options, out: Any) -> Array:
    """`operands` holds the diagonals, then the right-hand side, as the caller gave them."""
    if type(operands[-1]) is np.ndarray and (arrays := driver.plain_arrays(CPU, operands, out)):
        return driver.solve(kind, CPU, arrays, options, out)
    return _solve_any(kind, operands, options, out)


@capturable
def _solve_any(kind: Kind, operands: Sequence[Any], options: Options, out: Any) -> Array:
    backend = driver.known_backend(operands[-1])
    if backend and (arrays := driver.plain_arrays(backend, operands, out)):
        return driver.solve(kind, backend, arrays, options, out)
    if any(map(labels.is_labelled, operands)):
        sizes = tuple(map(shapes.shape_of, operands))
        layout = shapes.check_solve(kind, sizes, options.axis, options.periodic)
        labels.check_dimensions(kind, operands, layout.axis, len(layout.batch) + 1)
        operands = [labels.unlabelled(value) for value in operands]
    if lazy.is_lazy(*operands):
        return lazy.solve(kind, operands, options, out)
    backend, arrays = driver.as_arrays((*kind.names, "B"), operands, out)
    return driver.solve(kind, backend, arrays, options, out)
