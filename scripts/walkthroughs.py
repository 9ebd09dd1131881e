"""Run the commands of docs/walkthroughs, write their output under them, and take pictures of their pages."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.browser import chromium

ROOT = Path(__file__).parents[1]
PICTURES = {"audit": "audit.html", "old": "old.html", "nightly": "results/index.html"}
MOST_LINES = 16


def run_in(folder):
    """Each page's text with fresh output."""
    subprocess.run([sys.executable, ROOT / "examples/make_data.py", folder], check=True)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def with_output(block):
        lines = []
        for command in re.findall(r"(?m)^\$ (.*)", block[0]):
            done = subprocess.run(
                command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, check=False
            )
            if done.returncode > 1:  # 1 is a failed gate
                raise RuntimeError(done.stderr)
            output = done.stdout.replace(f"{folder}/", "").splitlines()
            lines += [f"$ {command}", *output[:MOST_LINES], *["…"] * (len(output) > MOST_LINES)]
        return "\n".join(["```console", *lines, "```"])

    pages = sorted(ROOT.glob("docs/walkthroughs/*.md"))
    return {page: re.sub(r"(?s)```console\n.*?```", with_output, page.read_text("utf-8")) for page in pages}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for page, text in run_in(scratch).items():
            page.write_text(text, "utf-8")
        for name, page in PICTURES.items():
            chromium(Path(scratch, page), "--window-size=1280,900", f"--screenshot={ROOT}/docs/pictures/{name}.png")
