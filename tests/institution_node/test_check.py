import json

from institution_node.check import show, summarise
from tests.institution_node.logs.folders import ACTIVITY, load


def test_the_summary_accounts_for_the_folder_and_names_no_learner(tmp_path, capsys):
    logs = load(tmp_path, {
        "log.csv": ACTIVITY + "carol,C2,2024-03-15,[red]dance\ndave,C1,2024-03-15,video\n",
        "courses.csv": "course,start,end\nC1,2024-03-01,2024-06-01\n",
        "outcomes.csv": "learner,course,dropout\nann,C1,1\nbo,C1,0\n",
        "excluded.csv": "learner\ndave\n",
    })  # fmt: skip
    summary = summarise(logs)
    assert json.loads(json.dumps(summary)) == summary
    assert "carol" not in json.dumps(summary)
    assert (summary["labelled"], summary["unlabelled"], summary["dropout_rate"]) == (2, 1, 0.5)
    assert summary["actions"] == {"video": 1, "problem": 1, "other": 1}
    assert [(c["course"], c["start"], c["events"]) for c in summary["courses"]] == [
        ("C1", "2024-03-01", 2),
        ("C2", None, 1),
    ]
    show(summary)
    shown = capsys.readouterr().out
    for fact in ("opted out: 1", "[red]dance", "50.0%", "no dates: 1", "Gaps in the export: none"):
        assert fact in shown
