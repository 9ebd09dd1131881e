"""Self-contained HTML pages: no script, and nothing to fetch."""

import base64
from collections.abc import Iterable
from typing import Any

from fastmetrics.report import display, plots

_STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1240px;margin:2rem auto;padding:0 1rem}
h1{font-size:1.6rem}h2{font-size:1.25rem;margin-top:2.2rem;border-bottom:1px solid #d8dde4;padding-bottom:.25rem}
.row{display:flex;flex-wrap:wrap;gap:1rem 2.5rem;align-items:flex-start}.plots{gap:.5rem}
.plots img{width:400px;max-width:100%}
.trends img{width:300px}table{border-collapse:collapse;font-variant-numeric:tabular-nums;margin:.5rem 0}
caption{text-align:left;color:#5a6573}th{border-bottom:1px solid #9aa4b1}tr:nth-child(odd) td{background:#f5f7fa}
th,td{padding:.15rem .6rem;text-align:right}th:first-child,td:first-child,.words th,.words td{text-align:left}
ul,p{color:#5a6573}
.pass,.fail{padding:.7rem 1rem;border-radius:6px;color:#fff}.pass{background:#1a7f4b}.fail{background:#b42318}
"""


def page(title: str, body: Iterable[str]) -> bytes:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<title>{display.escaped(title)}</title><style>{_STYLE}</style>{''.join(body)}</html>"
    ).encode(errors="backslashreplace")


def image(figure: Any, description: str) -> str:
    data = base64.b64encode(plots.svg(figure)).decode()
    return f'<img alt="{display.escaped(description)}" src="data:image/svg+xml;base64,{data}">'


def section(report: Any, *, with_plots: bool = True) -> str:
    """A report's plots, tables and notes."""
    images = [image(report.plot(name), name) for name in report.plots] if with_plots else []
    tables = "".join(map(display.html_table, report.grids()))
    notes = display.tags("li", report.notes)
    return f'<div class="row plots">{"".join(images)}</div><div class="row">{tables}</div><ul>{notes}</ul>'
