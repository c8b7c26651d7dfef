"""The format number of all pickles. docs/architecture.md lists the formats."""

from typing import Any

FORMAT = 1


def save(**content: Any) -> dict[str, Any]:
    return {"format": FORMAT, **content}


def check_format(state: dict[str, Any]) -> None:
    if state["format"] > FORMAT:
        raise ValueError(
            f"this pickle has format {state['format']}, but this release of mcsparse reads formats "
            f"up to {FORMAT}; upgrade mcsparse"
        )
