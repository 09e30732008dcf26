import csv
from html.parser import HTMLParser

import pytest

from institution_node.cli import app
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Label
from institution_node.logs.folder import load_logs
from institution_node.scoring.local_model import FILE, LocalModel
from institution_node.state.enrolment import open_state
from models.assembly import build
from presentation.failure import BadInput
from tests.commands import invoke, invoke_json
from tests.institution_node.course_teams.paths.classes import simulate, write

SCRIPT, FORMULA = "<script>alert(1)</script>", "=1+1"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name in ("src", "href")}

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    data, state = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("state")
    events, outcomes = simulate(1200, planted=0.45, courses=(SCRIPT, FORMULA))
    write(data, events, outcomes, subjects={SCRIPT: "<img src=x>", FORMULA: "@sum"})
    open_state(state, "Northfield")
    slots = CourseSlots.of(load_logs(data).courses)
    network = build("flpadpm", course_slots=slots.count, seed=0)
    LocalModel("flpadpm", network, slots, Label("outcome")).save(state / FILE)
    return "--data", data, "--state", state


@pytest.mark.parametrize("command", ["paths", "patterns"])
def test_names_stay_text_in_a_page_that_needs_nothing_else(node, tmp_path, command, monkeypatch):
    monkeypatch.setattr("institution_node.course_teams.patterns.analysis._MAP_POINTS", 60)
    assert "Dropout" in invoke(app, command, *node, "--out", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert "svg" in page.tags and not page.tags & {"script", "img"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert SCRIPT in page.text and FORMULA in page.text and "s100" not in page.text


@pytest.mark.parametrize(("command", "column"), [("paths", "scope"), ("patterns", "course")])
def test_names_stay_text_in_a_spreadsheet(node, tmp_path, command, column):
    facts = invoke_json(app, command, *node, "--out", tmp_path / "table.csv")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert {row[column] for row in rows} >= {SCRIPT, f"'{FORMULA}"}
    listed = facts.get("findings") or [g for course in facts["courses"] for g in course["groups"]]
    assert [int(row["enrolments"]) for row in rows] == [row["enrolments"] for row in listed]


def test_paths_needs_no_node_and_ends_with_feedback(node):
    printed = invoke(app, "paths", *node[:2])
    assert "took the route access → video → problem dropped out" in printed
    assert printed.endswith("do not show cause.\n")


def test_mistakes_are_named_before_any_work(node, tmp_path):
    with pytest.raises(BadInput, match=r"must end in \.html"):
        invoke(app, "paths", "--data", tmp_path, "--out", "paths.pdf")
    with pytest.raises(BadInput, match="Run institution_node serve first"):
        invoke(app, "patterns", *node[:2])
