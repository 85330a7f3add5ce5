"""Every example in the README, docs and examples folder runs, and prints what it is said to."""

import ast
import re
import runpy
import shlex
import shutil
import subprocess
from contextlib import chdir

import pytest

import rxtrading
from tests.support import ROOT, cli, doc_blocks, environment, public_operators

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted(path.name for path in (ROOT / "examples").glob("*.py"))
TEST_SOURCE = "".join(path.read_text() for path in (ROOT / "tests").rglob("*/test_*.py"))
PLAIN_COMMAND = re.compile(r"rxtrading (?!demo)[^|<>$&;*`]+?( \|\| true)?")


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with chdir(tmp_path):
        yield tmp_path


def run(command, folder):
    done = subprocess.run(
        command, cwd=folder, env=environment(), capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done


def run_shell(code):
    """What a block prints. One that only calls rxtrading is spared the start of a process."""
    lines = code.replace("\\\n", " ").splitlines()
    if not all(map(PLAIN_COMMAND.fullmatch, lines)):
        done = run(["bash", "-e", "-c", code], ".")
        return done.stdout + done.stderr
    out = err = ""
    for line in lines:
        done = cli(*shlex.split(line.removesuffix(" || true"), comments=True)[1:])
        assert done.returncode == 0 or line.endswith(" || true"), done.stderr
        out, err = out + done.stdout, err + done.stderr
    return out + err


def assert_shown(expected, printed):
    """The lines of `expected` are in `printed`, in order. `...` stands for anything."""
    position = 0
    for piece in expected.replace("...", "\n").splitlines():
        position = printed.find(piece.strip(), position)
        assert position >= 0, f"{piece!r} is not in:\n{printed[:3000]}"


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow
def test_the_examples_of_a_page_run_and_print_what_it_shows(page, checkout, capfd):
    blocks, names = doc_blocks(page), {"__name__": "__main__"}
    for number, (block, following) in enumerate(zip(blocks, [*blocks[1:], None], strict=False)):
        expected = following.code if following and following.language == "text" else ""
        if block.tested_in:
            continue
        if block.language == "sh":
            assert_shown(expected, run_shell(block.code))
        elif block.language == "python":
            script = checkout / f"block_{number}.py"  # a step compiles only if its source is a file
            script.write_text(block.code)
            capfd.readouterr()
            exec(compile(block.code, script, "exec"), names)
            assert_shown(expected, capfd.readouterr().out)


@pytest.mark.parametrize(
    ("page", "block"),
    [(page, block) for page in PAGES for block in doc_blocks(page) if block.tested_in],
)
def test_an_example_that_is_tested_elsewhere_is_taken_from_its_page(page, block):
    """The test there reads the page, and has no copy that could go stale."""
    source = (ROOT / block.tested_in).read_text()
    if block.tested_in == ".ci/run":
        patterns = re.findall(rf"grep -m1 '(.*)' {page}", source)
        lines = (ROOT / page).read_text().splitlines()
        taken = [next(line for line in lines if re.search(each, line)) for each in patterns]
        assert block.code.strip() in taken
    else:
        calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
        assert page in [getattr(given, "value", None) for call in calls for given in call.args]


# An example that needs a broker or Spark is run by the tests that start them.
@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in TEST_SOURCE])
@pytest.mark.slow
def test_an_example_runs_and_shows_something(name, checkout, capfd, monkeypatch):
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(f"examples/{name}", run_name="__main__")
    assert capfd.readouterr().out.strip()


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_every_public_operator_has_an_example_in_its_docstring():
    bare = {name for name in public_operators() if ">>>" not in getattr(rxtrading, name).__doc__}
    assert bare == {"write_kafka"}  # which needs a broker: its page has one
