"""docs/console.svg is what the program draws today."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support import ROOT, environment

PICTURE = ROOT / "docs" / "console.svg"


def words(path):
    """All text above the health line, whose timings differ from run to run."""
    texts = [text.text for text in ElementTree.parse(path).iterfind(".//{*}text")]
    return texts[: texts.index("Health")]


@pytest.mark.slow
def test_the_script_makes_the_picture_again(tmp_path):
    script = ROOT / "docs" / "draw_console.py"
    subprocess.run([sys.executable, script, tmp_path / "new.svg"], env=environment(), check=True)
    assert words(tmp_path / "new.svg") == words(PICTURE)
    assert {"syntheticmarket", "▲BUY", "▼SELL"} <= set(words(PICTURE))


def test_the_picture_loads_nothing():
    elements = list(ElementTree.parse(PICTURE).iter())
    tags = {element.tag.partition("}")[2] for element in elements}
    assert tags == {"svg", "title", "rect", "path", "text"}
    assert not any("url(" in str(element.attrib) for element in elements)
