"""A ledger's guarantees, kept beside it because Opacus takes seconds to import."""

import hashlib
import json
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from institution_node.policy import Policy
from presentation.files import write_text
from privacy.budget.ledger import Ledger

FILE = "guarantees.json"


def guarantees_of(ledger: Ledger, policy: Policy) -> dict[str, Any]:
    """Kept figures serve only if they are whole, and for this very ledger, policy and software."""
    entries, path = ledger.entries(), ledger.path.with_name(FILE)
    limits = {"epsilon": policy.epsilon, "delta": policy.delta, "cap": policy.lifetime_epsilon}
    question = hashlib.sha256(json.dumps([version("flpadpm"), version("opacus"), limits]).encode())
    for run, learners in entries:
        question.update(
            run.model_dump_json().encode() + hashlib.sha256(learners.tobytes()).digest()
        )

    def seal(answer: dict[str, Any]) -> str:
        return hashlib.sha256(question.digest() + json.dumps(answer).encode()).hexdigest()

    with suppress(OSError, ValueError, TypeError):
        stored, kept = json.loads(path.read_bytes())
        if stored == seal(kept):
            return dict(kept)
    from privacy.budget.report import guarantees

    found = guarantees(entries, **limits)
    with suppress(OSError):  # A report can be made from a folder that is only readable.
        write_text(json.dumps([seal(found), found]), path)
    return found
