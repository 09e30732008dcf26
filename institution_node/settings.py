"""`institution.toml`: what an institution says about itself, its exports and its privacy."""

import tomllib
from datetime import date
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from institution_node.policy import Policy
from models.catalogue import ACTIONS
from presentation.failure import BadInput

FILE_NAME = "institution.toml"

DateOrder = Literal["day-first", "month-first"]
Column = Literal[
    "learner", "course", "time", "action", "count", "start", "end", "family", "subject",
    "role", "enrolled", "withdrawn", "dropout",
]  # fmt: skip


class Settings(BaseModel):
    """The settings of one data folder. `docs/data.md` describes each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str | None = None
    time_zone: str = "UTC"
    date_order: DateOrder | None = None
    last_day: date | None = None
    ignore: tuple[str, ...] = ()
    oulad_label: Literal["inactivity", "withdrawal"] = "inactivity"
    columns: dict[Column, str] = {}
    actions: dict[str, str] = {}
    roles: dict[str, Literal["learner", "staff"]] = {}
    privacy: Policy = Field(default_factory=lambda: Policy.model_validate({}))

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as 'Europe/London'") from None
        return name

    @field_validator("actions")
    @classmethod
    def _known_types(cls, actions: dict[str, str]) -> dict[str, str]:
        for name, kind in actions.items():
            if kind not in (*ACTIONS, "ignore"):
                raise ValueError(f"{name} = {kind!r} should be {', '.join(ACTIONS)} or ignore")
        return actions


def load_settings(folder: Path) -> Settings:
    """Read a data folder's settings, or give the defaults if it has none."""
    path = folder / FILE_NAME
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (FileNotFoundError, NotADirectoryError):
        _check_not_misplaced(folder)
        return Settings()
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}. Text needs quotes.") from None
    except ValidationError as error:
        raise BadInput(f"{path}: {_first_fault(error)}") from None


def _check_not_misplaced(folder: Path) -> None:
    """Falling back to the defaults would put a weaker privacy policy in the owner's place."""
    for path in folder.glob("*"):
        if path.name.lower() in (FILE_NAME, f"{FILE_NAME}.txt"):
            raise BadInput(f"{path} is not read. Settings must be in a file named {FILE_NAME}.")


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "extra_forbidden":
        known = (Policy if len(fault["loc"]) > 1 else Settings).model_fields
        return f"`{key}` is not a setting. The settings there are {', '.join(known)}."
    return f"`{key}` has a bad value: {fault['msg'].removeprefix('Value error, ')}."
