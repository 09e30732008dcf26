"""The names that exports give to actions, and the type of each."""

from collections.abc import Mapping

from institution_node.logs.files.source import folded
from institution_node.settings import Settings
from models.catalogue import ACTIONS

IGNORED = "ignore"

# Plain exports are mostly reshaped from KDD Cup 2015, XuetangX or Open edX, and keep their names.
_USUAL = {
    "video": "seek_video play_video pause_video stop_video load_video",
    "problem": "problem_get problem_check problem_save problem_check_correct "
    "problem_check_incorrect reset_problem quiz assignment",
    "access": "click_courseware resource",
    "discussion": "create_thread delete_thread create_comment delete_comment click_forum forum",
    "navigate": "nagivate navigation click_info click_about click_progress",
    "page_close": "close_courseware close_info close_forum",
}


def vocabulary(own: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """Give each folded name's type. The owner's word counts most, and then the layout's own."""
    usual = {name: kind for kind in ACTIONS for name in (kind, *_USUAL.get(kind, "").split())}
    return {
        folded(n): kind for names in (usual, own, settings.actions) for n, kind in names.items()
    }
