"""A self-contained HTML page."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

from gunet_jax.reports.tables import Table, write_text

_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 80rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #ccc; text-align: right }
th:first-child, td:first-child { text-align: left }
figure { margin: .8rem 0 } img { max-width: 100% } summary { cursor: pointer; margin: .3rem 0 }
"""


def table(content: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = row("th", content.header) + "".join(row("td", cells) for cells in content.rows)
    return f"{heading(content.title, content.note)}<table>{rows}</table>"


def heading(title: str, note: str = "") -> str:
    return f"<h2>{escape(title)}</h2><p>{escape(note)}</p>"


def figure(caption: str, data: bytes, kind: str = "png") -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    caption = escape(caption)
    return (
        f'<figure><figcaption>{caption}</figcaption><img alt="{caption}" src="{source}"></figure>'
    )


def folded(summary: str, parts: Sequence[str], *, shown: bool) -> str:
    return (
        f"<details{' open' * shown}><summary>{escape(summary)}</summary>{''.join(parts)}</details>"
    )


def write_page(path: Path, title: str, parts: Sequence[str]) -> None:
    """`parts` come from this module's other functions, which escape their text."""
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
    body = f"<h1>{escape(title)}</h1>" + "\n".join(parts)
    write_text(
        path, f'<!doctype html><html lang="en"><head>{head}</head><body>{body}</body></html>'
    )
