import pytest
from markdown_it import MarkdownIt

from fastmetrics.report import display, markdown, page

NAMES = [
    "@team",
    "#12",
    "!3",
    "www.a.org",
    "https://a.org",
    "a@b.org",
    ":smile:",
    "[a](b)",
    "<b>",
    "a|b",
    "`a``",
    "a\\",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_code_and_reads_the_same(name):
    lines = markdown.table(display.Grid(["name", "value"], [[name, "0.5"]]))
    tokens = MarkdownIt().enable("table").parse("\n".join(lines))
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.type == "inline"]
    assert cells[2:] == [[("code_inline", name)], [("text", "0.5")]]


def test_control_characters_are_spelt_out():
    assert rb"<li>a\x1b\u202e</li>" in page.render(
        "notebook.html", title="", answer=[], grids=[], notes=["a\x1b\u202e"]
    )
    assert markdown.text("a\nb") == r"`a\nb`"
