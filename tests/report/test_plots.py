import base64
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import fastmetrics as fm
from tests.browser import chromium

HOSTILE = ["<script>", "=1+1", "$x^$", "猫", "_x"]


def many(classes, names=None, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(20 * classes) % classes
    scores = random.normal(size=(len(labels), classes)) + 2 * np.eye(classes)[labels]
    return fm.evaluate_classification(
        {"label": np.array(names)[labels] if names else labels, "score": scores}, classes=names
    )


def texts(page):
    images = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)"', page)]
    return [{element.text for element in ElementTree.fromstring(svg).iter()} for svg in images]


def test_names_stay_text_in_every_plot(tmp_path):
    (report := many(5, HOSTILE)).write_html(tmp_path / "page.html")
    drawn = texts((tmp_path / "page.html").read_text())
    assert len(drawn) == len(report.plots) == 5
    assert all(set(HOSTILE) <= own for own in drawn[:4])


def test_a_thousand_classes_make_a_small_page(tmp_path):
    many(1000).write_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 1_200_000


def test_models_share_a_plot():
    reports = {
        name: fm.evaluate_classification({"label": [0, 1, 0, 1], "score": scores})
        for name, scores in (("old", [3, 2, 1, 4]), ("new", [1, 3, 2, 4]))
    }
    [axes] = fm.plot(reports, "roc").axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["old (AUC 0.750)", "new (AUC 1.000)"]
    np.testing.assert_array_equal(axes.lines[1].get_ydata(), reports["old"].tables["roc"]["tpr"])
    with pytest.raises(fm.OptionError, match="Choose from roc, pr"):
        reports["old"].plot("cmc")


@pytest.mark.parametrize("evaluate", [fm.evaluate_classification, fm.evaluate_verification])
@pytest.mark.parametrize(
    "rows", [{"label": [1, 1], "score": [0.5, 0.5]}, {"label": [0, 1], "score": [-np.inf, np.inf]}]
)
def test_degenerate_reports_still_draw(evaluate, rows, tmp_path):
    (report := evaluate(rows)).write_html(tmp_path / "page.html")
    assert len(texts((tmp_path / "page.html").read_text())) == len(report.plots)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_loads_with_no_network(tmp_path):
    many(5, HOSTILE).write_html(tmp_path / "page.html")
    done = chromium(tmp_path / "page.html", f"--log-net-log={tmp_path}/net.json", "--dump-dom")
    assert "<td>&lt;script&gt;</td>" in done.stdout
    assert "<button>class</button>" in done.stdout  # so the policy lets the page's own script run
    assert done.stdout.count("<img") == 5
    assert "Content Security Policy" not in done.stderr  # which the browser logs for any attempt to fetch
    events = json.loads((tmp_path / "net.json").read_text())["events"]
    assert not [event for event in events if event.get("params", {}).get("initiator") in ("null", "file://")]


def test_a_legend_names_the_models_and_nothing_else():
    truth = {"image_id": [1], "category_id": ["cat"], "bbox": [[0, 0, 9, 9]]}
    report = fm.evaluate_detection(truth, truth | {"score": [1]}, box_format="xywh", errors=True)
    assert report.plot("errors").axes[0].get_legend() is None
    legend = fm.plot({"old": report, "new": report}, "errors").axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["old", "new"]
