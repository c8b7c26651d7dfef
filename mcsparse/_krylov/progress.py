"""The progress bar of `solve`."""

import contextlib
import math
from collections.abc import Callable, Iterator

from mcsparse._krylov.panel import Panel

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


@contextlib.contextmanager
def progress_bar(n_columns: int) -> Iterator[Callable[[int, Panel], None]]:
    """Gives a function that shows the share of the wanted digits that a panel has gained."""
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install 'mcsparse[progress]'") from error

    def show(columns_done: int, panel: Panel) -> None:
        test, first, norm = panel.tests[0], panel.history[0][0], panel.history[-1][0]
        target = max(test.target * (1e-4 if test.judges_error else 1), 1e-16 * first)
        share = float(panel.is_solved)
        if not share and 0 < norm < first and target < first:
            share = min(math.log(first / norm) / math.log(first / target), 0.99)
        relative = norm / test.b_norm if test.b_norm else 0
        bar.set_postfix_str(f"iteration {panel.iterations}, residual {relative:.1e}", False)
        bar.update(max(columns_done + share * len(panel.tests) - bar.n, 0))

    with tqdm(total=n_columns, desc="solve", bar_format=_FORMAT, miniters=0) as bar:
        yield show
