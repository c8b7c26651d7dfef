from numpy import ndarray

from mcsparse._cpu.sparse.layout import Layout

class Queue:
    def __init__(self, tasks: ndarray, counts_rows: bool) -> None: ...

def plan_tasks(layout: Layout, task_work: int, scatters: bool) -> tuple[ndarray, float]: ...
