"""Markdown and CSV."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gunet_jax.media.files import write_bytes


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def number(value: float, decimals: int = 2) -> str:
    return "n/a" if math.isnan(value) else f"{value:.{decimals}f}"


def write_text(path: Path, text: str) -> None:
    # A file's name need not be valid Unicode.
    write_bytes(path, text.encode(errors="backslashreplace"))


def markdown(*tables: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        plain = (re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(c.split())) for c in cells)
        return f"| {' | '.join(plain)} |\n"

    return "\n".join(
        f"## {table.title}\n\n"
        + (f"{table.note}\n\n" if table.note else "")
        + "".join(map(line, [table.header, ["---"] * len(table.header), *table.rows]))
        for table in tables
    )


def write_csv(path: Path, records: Sequence[Mapping[str, str | float]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: str | float) -> str | float:
        if isinstance(value, str):
            return "'" + value if re.match(r"\s*[-=+@]|[\t\r]", value) else value
        return "" if math.isnan(value) else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in records for key in row)))
    writer.writeheader()
    writer.writerows({key: cell(value) for key, value in row.items()} for row in records)
    write_text(path, text.getvalue())


def describe_training(model: Any) -> str:
    """The "training" column for anything that `gunet_jax.load` returns."""
    if model.training:
        return str(model.training)
    return "its authors' released weights" if model.num_params else "none"
