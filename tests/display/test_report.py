import base64
import re
from xml.etree import ElementTree

import pytest

import mdpkit as mk

HOSTILE = "<script>&$x$"


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    rows = [(HOSTILE, "<i>", "終", 1, 2), (HOSTILE, "worse", "終", 1, 0.5)]
    best = mk.solve(mk.from_table(rows))
    best.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for html in page, best._repr_html_():
        assert "<script" not in html
        assert "<td>&lt;script&gt;&amp;$x$</td>" in html
        assert "<td>worse</td><td class=number>1.5</td>" in html
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:") for source in sources)
    picture = ElementTree.fromstring(base64.b64decode(sources[0].partition(",")[2]))
    assert {HOSTILE, "終"} <= set(picture.itertext())


def test_a_large_model_makes_a_small_page(tmp_path):
    mk.solve(mk.examples.forest(100_000)).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(page) < 300_000
    assert "99,001 states in the middle" in page


def test_a_report_never_replaces_another_kind_of_file(tmp_path):
    (tmp_path / "model.csv").write_text("mine")
    with pytest.raises(mk.ModelError, match=r"End the name with \.html"):
        mk.solve(mk.examples.student()).report(tmp_path / "model.csv")
    assert (tmp_path / "model.csv").read_text() == "mine"


def test_a_notebook_shows_the_map():
    assert "<img" in mk.solve(mk.examples.gridworld())._repr_html_()


def test_an_evaluations_report_has_its_loss(tmp_path):
    """Silver's student is worth 6 in class 1, and -17/13 if he flips coins."""
    mk.evaluate(mk.examples.student(), "uniform").report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "7.307692 from the start" in page
    assert "<h2>Loss</h2>" in page
