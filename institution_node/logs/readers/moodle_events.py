"""What Moodle's events mean, the same in its Logs report and in its log table."""

from typing import NamedTuple

import polars as pl

from institution_node.logs.files.source import folded
from institution_node.logs.readers.left_out import BORROWED, NO_COURSE, REPEAT, first_of
from institution_node.settings import Settings

_MODULES = {
    "problem": "quiz assign workshop lesson h5pactivity hvp turnitintooltwo",
    "access": "resource page book url folder scorm lti imscp",
    "discussion": "forum chat hsuforum",
    "wiki": "wiki glossary ouwiki",
    "video": "bigbluebuttonbn zoom kalvidres kalvidpres",
    "other": "choice feedback data survey questionnaire",
}
_VIEWS = "course_viewed section_viewed grades_viewed participants_viewed list_viewed"
ACTIONS = {f"mod_{name}": kind for kind, names in _MODULES.items() for name in names.split()}
ACTIONS |= dict.fromkeys(_VIEWS.split(), "navigate") | {"core": "other"}

# The ids that Moodle gives when it is installed.
FRONT_PAGE, _GUEST, _ADMINISTRATOR = "1", "1", "2"
_ROLES = {"1": "staff", "2": "staff", "3": "staff", "4": "staff", "5": "learner"}

ROLE, TEACHING = "role", "teaching"
PASSIVE, ECHO = "not done by the learner", "logged beside another event"


class Rule(NamedTuple):
    """How events of one meaning are told: by `component.event`, or by their description."""

    meaning: str
    name: str
    description: str


# The first rule that matches holds. Other events take the name of their module, or `core`.
# Descriptions are matched from the verb on, so that titles and other free text cannot match.
RULES = (
    Rule("enrolled", r"core\.user_enrolment_created", "enrolled the user"),
    Rule("withdrawn", r"core\.user_enrolment_deleted", "unenrolled the user"),
    Rule(ROLE, r"core\.role_assigned", "assigned the role"),
    Rule(
        TEACHING,
        r"core\.(course_(created|updated|module_(created|updated|deleted)|section_(updated|deleted))"
        r"|user_loggedinas)|report_log\.report_viewed"
        r"|mod_assign\.(submission_graded|grading_(table|form)_viewed|all_submissions_downloaded)"
        r"|mod_quiz\.(edit_page_viewed|attempt_preview_started|question_manually_graded)",
        r"(created|updated) the course with|(created|updated|deleted) the '\w+' activity"
        r"|(updated|deleted) section number|logged in as|viewed the log report"
        r"|graded the submission|viewed the grading (table|form)|downloaded all the submissions"
        r"|viewed the edit page|had their attempt with id '\d+' previewed|manually graded",
    ),
    Rule(
        PASSIVE,
        r"core\.(\w*completion_updated|course_completed|user_graded|grade_(deleted|item_\w+)"
        r"|badge_(awarded|revoked)|user_enrolment_updated|role_unassigned|group_member_\w+"
        r"|notification_sent|course_section_created|course_backup_created)"
        r"|mod_quiz\.attempt_(abandoned|becameoverdue|regraded|reopened|autosaved)"
        r"|tool_(usertours|certificate)\.\w+",
        r"(updated|overrode) the completion state|completed the course with"
        r"|(created|updated|deleted) (the |a )?grade|been awarded|updated the enrolment"
        r"|unassigned the role|(added|removed) the user with id '\d+' (to|from) the group"
        r"|sent a notification|created section number|created a backup"
        r"|had their attempt with id '\d+' ?(marked|for)|regraded|is working on page"
        r"|(started|ended|viewed|reset) the tour",
    ),
    Rule(
        ECHO,
        r"assignsubmission_\w+\.\w+|\w+\.(assessable_uploaded|\w*subscription_\w+|page_locks_deleted)",
        r"uploaded a file|saved an online text|(created|updated) an? (file|online text) submission"
        r"|posted content|(un)?subscribed the user|deleted locks",
    ),
    Rule("course_viewed", r"core\.course_viewed", "viewed the (section number .* of the )?course"),
    Rule("section_viewed", r"core\.section_viewed", "viewed the section"),
    Rule(
        "grades_viewed",
        r"gradereport_\w+\.grade_report_viewed",
        r"viewed the \w+ report in the gradebook",
    ),
    Rule(
        "participants_viewed",
        r"core\.user_(list|profile)_viewed",
        "viewed the (list of users|profile)",
    ),
    Rule(
        "list_viewed",
        r"\w+\.course_(module_instance|resources)_list_viewed",
        "viewed the (instance list|list of resources)",
    ),
)


def judged(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Decide what each row is, and give it as a batch of events.

    Besides `row`, `fault`, `time`, `course` and `detail`, the rows have a rule's meaning or a
    module as `action`, its `actor`, the `affected` user, the `role` that is assigned, the
    `origin`, and whether it is `borrowed` by logging in as the actor, `anonymous` or `repeated`.
    """
    action, actor, course = pl.col("action"), pl.col("actor"), pl.col("course")
    own = {folded(name): role for name, role in settings.roles.items()}
    role = pl.col("role").replace_strict(_ROLES | own, default=None)
    # An enrolment is true whoever made it, and most are made by scheduled tasks.
    about_another = action.is_in(["enrolled", "withdrawn", ROLE]).fill_null(False)
    learner = pl.when(about_another).then("affected").otherwise(actor)
    left_out = {
        REPEAT: pl.col("repeated"),
        NO_COURSE: course.is_null() | course.is_in(["0", FRONT_PAGE]),
        "no user": learner.is_null() | learner.str.contains(r"^(0|-\d+)$"),
        "a guest": learner == _GUEST,
        "another role": (action == ROLE) & role.is_null(),
        "done by the system": ~about_another & pl.col("origin").is_in(["cli", "restore"]),
        BORROWED: ~about_another & pl.col("borrowed"),
        "anonymous": ~about_another & pl.col("anonymous"),
        PASSIVE: action == PASSIVE,
        ECHO: action == ECHO,
    }
    notices = {
        "staff": (action == TEACHING)
        | ((action == ROLE) & (role == "staff"))
        | (learner == _ADMINISTRATOR),
        "enrolled": action.is_in(["enrolled", ROLE]),
        "withdrawn": action == "withdrawn",
    }
    rows = rows.with_columns(learner=learner, left_out=first_of(left_out))
    notice = pl.when(pl.col("left_out").is_null()).then(first_of(notices))
    kept = ("row", "fault", "learner", "course", "time", "action", "detail", "left_out")
    return rows.select(*kept, notice=notice)
