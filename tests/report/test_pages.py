"""What a reader finds on a page."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import fastmetrics as fm
from tests.browser import chromium
from tests.face.test_release_figures import people
from tests.report.test_plots import many

TRUTH = {"image_id": ["a", "b"], "category_id": ["cat", "<b>"], "bbox": [[0, 0, 9, 9]] * 2}
FOUND = TRUTH | {"bbox": [[0, 0, 9, 9], [20, 10, 5, 6]], "score": [0.9, 0.8]}


def page_of(report, folder, **options):
    report.write_html(folder / "page.html", **options)
    return (folder / "page.html").read_text()


def test_the_answer_comes_first():
    report = fm.evaluate_all_pairs(people(), threshold=0.3, far=0.01, by="group")
    rates = {name: row["far@threshold=0.3"] for name, row in report.slices("group").items()}
    answer = str(report).partition("\n\n")[0]
    assert (
        f"TAR at threshold 0.3: {report['tar@threshold=0.3']:.4f} ({report['tar_low@threshold=0.3']:.4f} to" in answer
    )
    assert f"Highest false match rate, by group: {max(rates, key=rates.get)}," in answer


def test_the_worst_images_show_their_boxes(tmp_path):
    report = fm.evaluate_detection(TRUTH, FOUND, box_format="xywh", errors=True)
    with pytest.raises(fm.InputError, match="no image for"):
        page_of(report, tmp_path, pictures=tmp_path)
    Image.new("RGB", (40, 30)).save(tmp_path / "b.PNG", "PNG")
    page = page_of(report, tmp_path, pictures=tmp_path)
    assert re.findall(r'<g class="(\w+)">\s*<rect x="(.*?)"', page) == [("object", "0.0"), ("false", "20.0")]
    assert "Worst class: &lt;b&gt;" in page
    assert "<b>" not in page


def test_the_worst_probes_stand_beside_their_wrong_match(tmp_path):
    gallery = {"id": ["x/1.jpg", "y/1.jpg"], "identity": [0, 1], "embedding": np.eye(2)}
    probes = {"id": ["2", "3"], "identity": [0, 7], "embedding": [[0, 1], [1, 1]]}
    for name in ("x/1.jpg", "y/1.jpg", "z/2.jpg"):
        (tmp_path / name).parent.mkdir()
        Image.new("RGB", (9, 9)).save(tmp_path / name)
    page = page_of(fm.evaluate_identification(gallery, probes, threshold=0.5), tmp_path, pictures=tmp_path)
    assert re.findall(r'alt="([^"]*)" src="data:image/jpeg', page) == ["2", "y/1.jpg"]
    assert "FPIR at threshold 0.5" in page


CLICKS = """<script>
const section = document.getElementById("report-1");
const names = () => [...section.querySelectorAll("tbody tr")].map((row) => row.cells[0].textContent);
const seen = { first: names(), overflows: document.documentElement.scrollWidth > innerWidth };
section.querySelector("th button").click();
section.querySelector("th button").click();
section.querySelector(".controls button").click();
seen.descending = names();
section.querySelector("input").value = "CLASS 59";
section.querySelector("input").oninput();
seen.filtered = names();
document.body.textContent = JSON.stringify(seen);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_every_class_can_be_sorted_and_filtered_on_a_phone(tmp_path):
    names = [f"class {number}" for number in range(600)]
    page = page_of(many(600, names), tmp_path).replace("script-src", "script-src 'unsafe-inline'; font-src")
    (tmp_path / "page.html").write_text(page.replace("</body>", CLICKS))
    shown = chromium(tmp_path / "page.html", "--dump-dom", "--window-size=390,800").stdout
    seen = json.loads(re.search(r"<body>(\{.*\})", shown)[1])
    assert (len(seen["first"]), seen["overflows"]) == (500, False)
    assert seen["descending"] == names[::-1]
    assert seen["filtered"] == [*names[:589:-1], "class 59"]


def test_a_small_change_is_not_shown_as_zero(tmp_path):
    rows = np.arange(50_000)
    old, new = (fm.evaluate_verification({"label": rows < 1, "score": rows < n}, threshold=0.5) for n in (1, 2))
    assert "<strong>+2.000e-05</strong>" in page_of(fm.compare(old, new), tmp_path)
