"""Timing and reporting that every benchmark shares."""

import importlib
import statistics
import time


def optional(module):
    """The peer's module, or None where it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def best_times(calls, seconds=0.3, rounds=3):
    """The best time of each named call. The calls alternate, so noise falls on all alike."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            deadline = time.perf_counter() + seconds / rounds
            while True:
                start = time.perf_counter()
                call()
                stop = time.perf_counter()
                best[name] = min(best[name], stop - start)
                if stop > deadline:
                    break
    return best


def print_row(*cells):
    """One row of a Markdown table."""
    print("| " + " | ".join(map(_format, cells)) + " |", flush=True)


def print_header(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_summary(ratios):
    mean, worst = statistics.geometric_mean(ratios), min(ratios)
    print(f"\nGeometric mean {mean:.2f}x, worst {worst:.2f}x.", flush=True)


def _format(cell):
    if isinstance(cell, float):
        return f"{cell:.3g}" if cell < 1000 else f"{cell:.0f}"
    return "-" if cell is None else str(cell)
