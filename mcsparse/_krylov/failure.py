"""Why a panel was not solved."""

from mcsparse._krylov.attempt import Ending
from mcsparse._krylov.matrix import LinearMap
from mcsparse._krylov.option import Option
from mcsparse._krylov.panel import Panel
from mcsparse._krylov.stopping import ERROR


class Findings:
    """What the attempts on one panel showed."""

    def __init__(self, A: LinearMap) -> None:
        self._A = A
        self.events: list[str] = []
        self.endings: list[tuple[Option, Ending]] = []
        self.structural_fault = ""

    @property
    def is_indefinite(self) -> bool:
        return any(ending is Ending.INDEFINITE for _, ending in self.endings)

    @property
    def is_inconsistent(self) -> bool:
        """Whether a strong preconditioner stalled on a matrix that is known to be singular."""
        stalls = (o.is_reusable and ending is Ending.STAGNATED for o, ending in self.endings)
        return any(stalls) and self._A.floating is not None and self._A.floating.has_untested_part

    @property
    def is_conclusive(self) -> bool:
        """Whether no option could do better. An unstable one may only seem to be at its floor."""
        endings = [ending for _, ending in self.endings]
        is_at_floor = endings.count(Ending.ROUNDING) > 1 or any(
            option.is_complete and ending is Ending.ROUNDING for option, ending in self.endings
        )
        is_singular = self.structural_fault or self.is_inconsistent or Ending.SINGULAR in endings
        return bool(is_singular) or is_at_floor


def explain(panel: Panel, findings: Findings, maxiter: int) -> tuple[int, str]:
    """The first column that failed, and what is wrong with it, why, and what was tried."""
    if panel.unbalanced:
        column, imbalance = panel.unbalanced
        part = "A"
        if imbalance.n_rows < panel.A.n:
            part = f"the part of A that holds row {imbalance.first_row} ({imbalance.n_rows} rows)"
        return column, (
            f"A is singular and there is no solution: in {part}, each column sums to zero but b "
            "does not; subtract b's mean there, or fix one of its unknowns (in elasticity, every "
            "rigid motion)"
        )
    if panel.is_out_of_range:
        return 0, "x is outside the range of float64; scale A or b"
    column = next(k for k, verdict in enumerate(panel.best.verdicts) if not verdict.gap <= 1)
    verdict, test = panel.best.verdicts[column], panel.tests[column]
    wanted = test.target / test.b_norm
    if not verdict.residual <= test.target:
        symptom = f"the relative residual is {verdict.residual / test.b_norm:.2e}"
        symptom += f", above the tolerance of {wanted:.2e}"
    elif test.judges_error:
        symptom = f"the residual is small, but the error of x may be over {ERROR:.0e}"
    else:
        symptom = f"with the rows equilibrated, the residual is {verdict.scaled_residual:.2e}"
        symptom += f", above the tolerance of {wanted:.2e}"
    tried = "".join(f"\n- {event}" for event in findings.events)
    return column, f"{symptom}: {_cause(panel, findings, maxiter)}{tried}"


def _cause(panel: Panel, findings: Findings, maxiter: int) -> str:
    endings = [ending for _, ending in findings.endings]
    if findings.structural_fault:
        return findings.structural_fault
    if findings.is_inconsistent:
        return "A is singular, as some or all of its rows sum to zero, and b is outside its range"
    if Ending.SINGULAR in endings or (Ending.ROUNDING in endings and panel.tests[0].judges_error):
        return "A is singular to working precision, and b is outside its range"
    if Ending.ROUNDING in endings:
        return (
            "that is the rounding error of A @ x, so either the tolerance is too tight or A is "
            "singular to working precision"
        )
    is_cg_alone = endings and all(option.method == "cg" for option, _ in findings.endings)
    if is_cg_alone and (findings.is_indefinite or not panel.A.model.traits.hermitian):
        return "CG needs A and M to be Hermitian and definite; they are not, or A is singular"
    if panel.iterations >= maxiter:
        return f"it reached maxiter={maxiter}"
    return "A may be singular, or may need a larger max_fill or another M"
