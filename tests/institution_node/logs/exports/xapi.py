"""Synthetic xAPI statements."""

import json

ADL = "http://adlnet.gov/expapi"
DOINGS = {
    "problem": ("cmi.interaction", "answered"),
    "access": ("page", "viewed"),
    "discussion": ("discussion", "replied"),
    "navigate": ("link", "navigated"),
    "wiki": ("wiki-page", "edited"),
}


def learner_id(digits):
    return digits


def course_id(digits):
    return f"https://lms.example.org/courses/{digits}"


def activity(kind, address="https://lms.example.org/things/1"):
    return {"id": address, "definition": {"type": f"{ADL}/activities/{kind}"}}


def statement(number, kind="video", verb="played", learner="7", course="1", **fields):
    within = activity("course", course_id(course))
    return {
        "id": f"00000000-0000-4000-8000-{number:012}",
        "actor": {"name": "Zoë Example", "account": {"homePage": ADL, "name": learner}},
        "verb": {"id": f"{ADL}/verbs/{verb}", "display": {"en": "did"}},
        "object": within if kind == "course" else activity(kind),
        "context": {"contextActivities": {"parent": [activity("assessment"), within]}},
        "timestamp": "2024-03-14T10:00:00.250Z",
        **fields,
    }


def voiding(number, target):
    return statement(
        number, verb="voided", object={"objectType": "StatementRef", "id": target["id"]}
    )


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write(events, folder):
    statements, later = [], []
    for n, (learner, course, time, action) in enumerate(
        events.select("learner", "course", "time", "action").rows()
    ):
        who = {"learner": learner, "course": course, "timestamp": f"{time:%Y-%m-%dT%H:%M:%S}Z"}
        statements.append(statement(4 * n, *DOINGS[action], **who))
        if action == "wiki":
            mistake = statement(4 * n + 1, **who)
            statements += [statements[-1], mistake, statement(4 * n + 2, "quiz", "scored", **who)]
            later.append(voiding(4 * n + 3, mistake))
    half = len(statements) // 2
    (folder / "statements.jsonl").write_text(lines(*statements[:half]))
    page = {"statements": statements[max(0, half - 5) :] + later, "more": ""}
    (folder / "result.json").write_text(json.dumps(page))
