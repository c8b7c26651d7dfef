from numpy import ndarray

from mcsparse._cpu.sparse.layout import Layout
from mcsparse._cpu.sparse.survey import Survey

class Queue:
    def __init__(self, tasks: ndarray, counts_rows: bool) -> None: ...

def plan_tasks(
    layout: Layout, rows: Survey | None, task_work: int, scatters: bool
) -> tuple[ndarray, float]: ...
