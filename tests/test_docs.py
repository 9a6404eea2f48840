"""Runs each page's Python blocks and `mdpkit` commands, in order, in an empty folder.

On the pages that show results, a text block right after the code is what that prints; "..." stands
for any text.
"""

import doctest
import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

from mdpkit.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHOWING_RESULTS = "tutorial.md", "cli.md"
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.M | re.DOTALL)
IMAGE = re.compile(r"!\[[^]]*\]\(images/(.*?)\)")
COMMAND = re.compile(r"(?:^|&& )mdpkit (.*)", re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    pyplot.switch_backend("agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # for tracebacks
            exec(compile(lines_before + block[2], page, "exec"), namespace)
        else:
            for command in COMMAND.findall(block[2].replace("\\\n", " ")):
                assert main(shlex.split(command, comments=True)) == 0, command
        printed = capsys.readouterr().out
        if block[3] and page.name in SHOWING_RESULTS:
            assert doctest.OutputChecker().check_output(block[3], printed, doctest.ELLIPSIS), (
                printed
            )
    pyplot.close("all")
    if page.name in SHOWING_RESULTS:
        assert [name for name in IMAGE.findall(text) if not Path(name).exists()] == []


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []
