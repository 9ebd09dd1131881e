"""Users' text and tables as Markdown that GitHub and GitLab show as it is."""

import re

from fastmetrics.core.errors import printable
from fastmetrics.report.display import Grid

_MOST_CHARACTERS = 500
# A word or a number, with the punctuation of a sentence around it.
_HARMLESS = re.compile(r"\(?[-+]?(?!www\.|GH-)[^\W_]+([-+.,'][^\W_]+)*%?\)?[,.:;]?", re.IGNORECASE)


def text(words: str) -> str:
    """Only code spans keep hosts from making links and mentions, so each word that could be one is put in a span."""
    return " ".join(map(_word, printable(words[:_MOST_CHARACTERS]).split()))


def _word(word: str) -> str:
    if _HARMLESS.fullmatch(word):
        return word
    if "`" not in word:
        return f"`{word}`"
    fence = "`" * (max(map(len, re.findall("`+", word))) + 1)
    return f"{fence} {word} {fence}"


def table(grid: Grid) -> list[str]:
    if not grid.rows:
        return []
    return [text(grid.caption), "", _row(grid.header), "|" + " --- |" * len(grid.header), *map(_row, grid.rows), ""]


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(text(cell).replace("|", r"\|") for cell in cells) + " |"
