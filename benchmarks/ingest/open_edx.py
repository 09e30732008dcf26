"""Time `load_logs` on a synthetic Open edX tracking log, beside a `json.loads` loop.

    python -m benchmarks.ingest.open_edx [--lines 1000000] [--repeats 3]

Each is timed in a process of its own, after its imports, and both must give the same counts.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.ingest.comparison import show_quickest, with_load_logs
from benchmarks.timing import Contender, interleaved

LEARNERS, COURSES, DAYS = 2000, 20, 70
AGENT = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/126.0.0.0 Safari/537.36"
)
TYPES = {
    "play_video": "video",
    "pause_video": "video",
    "seek_video": "video",
    "problem_check": "problem",
    "edx.ui.lms.sequence.next_selected": "access",
    "edx.ui.lms.link_clicked": "navigate",
    "edx.forum.thread.created": "discussion",
    "page_close": "page_close",
}


def visit(rng, user, course, block):
    """Give the (source, name, event) of each line that one action leaves."""
    handler, form = f"/courses/{course}/xblock/{block}/handler/", '{"GET": {}, "POST": {}}'
    video = json.dumps({"id": block[-32:], "code": "hls", "duration": 412.5, "currentTime": 31.2})
    answers = {f"{block[-32:]}_{n}_1": {"answer": "choice_2", "correct": True} for n in range(3)}
    state = {"state": {"student_answers": answers}, "submission": answers, "problem_id": block}
    actions = [
        [("browser", rng.choice(["play_video", "pause_video", "seek_video"]), video),
         ("server", handler + "xmodule_handler/save_user_state", form)],
        [("server", handler + "xmodule_handler/problem_check", form),
         ("browser", "problem_check", "input_2_1=choice_2"),
         ("server", "edx.grades.problem.submitted", {"problem_id": block, "weighted_earned": 1}),
         ("server", "problem_check", state),
         ("browser", "problem_graded", ["input_2_1=choice_2", '<p class="choice">A</p>\n' * 60])],
        [("browser", "edx.ui.lms.sequence.next_selected", json.dumps({"id": block, "tab": 2})),
         ("server", handler + "goto_position", form),
         ("server", f"/api/courseware/sequence/{block}", form),
         ("server", f"/xblock/{block}", form)],
        [("browser", "edx.ui.lms.link_clicked", json.dumps({"target_url": handler}))],
        [("server", "edx.forum.thread.created", {"title": "Week 2", "body": "Café? " * 60})],
        [("browser", "page_close", "")],
        [("server", "edx.course.enrollment.activated", {"user_id": user, "course_id": course})],
    ]  # fmt: skip
    return rng.choices(actions, [45, 12, 25, 8, 2, 7, 1])[0]


def write_log(path, lines):
    """Write lines as Tutor does, with one in 20,000 cut short."""
    rng, written = random.Random(0), 0
    with path.open("w") as file:
        while written < lines:
            user = rng.randrange(LEARNERS)
            run = f"Synthetic+C{user % COURSES}+2024"
            course = f"course-v1:{run}"
            block = f"block-v1:{run}+type@vertical+block@{rng.getrandbits(8):032x}"
            page = f"https://lms.example.org/xblock/{block}?show_title=0&view=student_view"
            now = datetime(2024, 1, 8) + timedelta(days=DAYS * written / lines)
            for source, name, event in visit(rng, user + 1, course, block):
                record = {
                    "name": name,
                    "context": {
                        "user_id": user + 1,
                        "path": name if name[0] == "/" else "/event",
                        "course_id": course,
                        "org_id": "Synthetic",
                        "enterprise_uuid": "",
                    },
                    "username": f"learner{user}",
                    "session": f"{user:032x}",
                    "ip": "192.0.2.1",
                    "agent": AGENT,
                    "host": "lms.example.org",
                    "referer": page,
                    "accept_language": "en-GB,en;q=0.9",
                    "event": event,
                    "time": f"{now:%Y-%m-%dT%H:%M:%S.%f}+00:00",
                    "event_type": name,
                    "event_source": source,
                    "page": page if source == "browser" else None,
                }
                written += 1
                text = json.dumps(record)[: 700 if written % 20_000 == 0 else None]
                prefix = f"{now:%F %T},000 INFO 7 [tracking] [user {user + 1}] [ip 192.0.2.1]"
                file.write(f"{prefix} logger.py:41 - {text}\n")


def by_loop(watch, log):
    """The script that one would write instead: it does no more than this log needs."""
    counts = Counter()
    with watch, Path(log).open() as file:
        for line in file:
            try:
                event = json.loads(line[line.index("{") :])
            except ValueError:
                continue
            name, context = event["name"], event["context"]
            kind = "access" if name.startswith("/xblock/") else TYPES.get(name)
            if kind and (name != "problem_check" or event["event_source"] == "server"):
                counts[context["user_id"], context["course_id"], event["time"][:10], kind] += 1
    yield {"counts": len(counts), "events": counts.total()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the quickest is reported")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        log = Path(name, "tracking.log")
        write_log(log, options.lines)
        print(f"{options.lines:,} lines, {log.stat().st_size >> 20:,} MB")
        contenders = {
            "load_logs": with_load_logs(log.parent),
            "json.loads loop": Contender("benchmarks.ingest.open_edx:by_loop", {"log": log}),
        }
        show_quickest(interleaved(contenders, options.repeats))


if __name__ == "__main__":
    main()
