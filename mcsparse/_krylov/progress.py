"""The progress bar of `solve`."""

import contextlib
import math
from collections.abc import Callable, Iterator

from mcsparse._krylov.problem import Column

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


@contextlib.contextmanager
def progress_bar(n_columns: int) -> Iterator[Callable[[int, Column], None]]:
    """Gives a function that shows the share of the wanted digits that a column has gained."""
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install 'mcsparse[progress]'") from error

    def show(index: int, column: Column) -> None:
        first, norm = column.first.norm, column.history[-1]
        target = max(column.target, 1e-16 * first)
        share = float(norm <= target)
        if target < norm < first:
            share = math.log(first / norm) / math.log(first / target)
        relative = norm / column.b_norm if column.b_norm else 0
        bar.set_postfix_str(f"iteration {column.iterations}, residual {relative:.1e}", False)
        bar.update(max(index + share - bar.n, 0))

    with tqdm(total=n_columns, desc="solve", bar_format=_FORMAT, miniters=0) as bar:
        yield show
