"""Make report.png: `python docs/draw_report.py [FILE]`. It is the top of the README's report."""

import re
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
WIDTH, HEIGHT = 1280, 1200


def write_report():
    """Run the README's examples in this folder, up to the one that writes the report."""
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S):
        exec(code, names)
        if Path("report.html").exists():
            return Path("report.html").resolve()
    raise LookupError("no example in the README writes report.html")


if __name__ == "__main__":
    path = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "docs" / "report.png"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("examples").symlink_to(ROOT / "examples")
        report = write_report()
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
            page.goto(report.as_uri())
            page.wait_for_selector("#equity .scatterlayer path", state="attached")
            page.screenshot(path=path)
