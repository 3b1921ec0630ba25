"""Prints figures as Markdown."""

from collections.abc import Sequence


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values: Sequence[float]) -> str:
    return f"{number(min(values))} to {number(max(values))}" if values else "-"


def show(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        rule = ["---"] + ["---:"] * (len(heading) - 1)
        print(*(f"| {' | '.join(row)} |" for row in [heading, rule, *rows]), sep="\n", end="\n\n")
