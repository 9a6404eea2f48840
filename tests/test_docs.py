"""Runs each page's Python blocks and `mdpkit` commands, in order, in an empty folder.

A text block right after the code is what that prints; "..." stands for any text. A block whose
language is followed by a file's name is saved as that file, or with a further name as that sheet.
"""

import csv
import doctest
import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot
from xlsxwriter import Workbook

import mdpkit as mk
from mdpkit.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
MEASURED_CHART = "speed.png"  # the one picture that a benchmark draws, and not its page
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.M | re.DOTALL)
FILE = re.compile(r"^```\w+ (\S+) ?(\S*)\n(.*?)^```", re.M | re.DOTALL)
IMAGE = re.compile(r"!\[[^]]*\]\([^)]*images/(.*?)\)")
COMMAND = re.compile(r"(?:^|&& )mdpkit (.*)", re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)]*)\)")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def save_files(text):
    books = {}
    for file, sheet, contents in FILE.findall(text):
        if not sheet:
            Path(file).write_text(contents, encoding="utf-8")
            continue
        if file not in books:
            books[file] = Workbook(file, {"strings_to_numbers": True})
        cells = books[file].add_worksheet(sheet)
        for number, row in enumerate(csv.reader(contents.splitlines(), skipinitialspace=True)):
            cells.write_row(number, 0, row)
    for book in books.values():
        book.close()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.DOTALL)


def links(page):
    """The file and the anchor of each relative link."""
    found = LINK.findall(re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    """Those that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def assert_the_maze_is_crossed_as_its_values_say(maze, model, **_):
    """Exploring MiniGrid takes seconds, so it is tested on the model that the guide makes."""
    best = mk.solve(model)
    score = mk.play(maze, best, episodes=20)
    assert score.terminated.all()
    for seed, length in enumerate(score.lengths):
        maze.reset(seed=seed)
        assert best.value(maze.unwrapped.hash()) == pytest.approx(0.9 ** (length - 1), abs=1e-6)
    assert score.returns == pytest.approx(1 - 0.9 * score.lengths / 250)


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    pyplot.switch_backend("agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    save_files(text)
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # for tracebacks
            exec(compile(lines_before + block[2], page, "exec"), namespace)
        else:
            for command in COMMAND.findall(block[2].replace("\\\n", " ")):
                assert main(shlex.split(command, comments=True)) == 0, command
        printed = capsys.readouterr().out
        if block[3]:
            assert doctest.OutputChecker().check_output(block[3], printed, doctest.ELLIPSIS), (
                printed
            )
    pyplot.close("all")
    assert {name for name in IMAGE.findall(text) if not Path(name).exists()} <= {MEASURED_CHART}
    if page.samefile(ROOT / "docs/gymnasium.md"):  # which fails if that page is renamed
        assert_the_maze_is_crossed_as_its_values_say(**namespace)


@each_page
def test_the_links_lead_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file, name) for file, name in links(page) if name and name not in anchors(file)] == []


def test_the_readme_leads_to_every_page_and_a_page_to_every_picture():
    assert set(ROOT.glob("docs/*.md")) <= {file for file, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/images/*")) <= {file for page in PAGES for file, _ in links(page)}
