"""Learners who are known by an e-mail address, which must not be kept."""

from hashlib import sha1

import polars as pl

from institution_node.logs.values.cells import trimmed

_ADDRESS = r"(?i)^(?:mailto:.+|[^@\s/:]+@[^@\s/:]+\.[^@\s/:]+)$"


def hidden(learners: pl.Series) -> pl.Series:
    """Put xAPI's `mbox_sha1sum` in the place of each address, and leave other ids as they are."""
    learners = trimmed(learners)
    addresses = learners.filter(learners.str.contains(_ADDRESS)).unique()
    mboxes = "mailto:" + addresses.str.to_lowercase().str.strip_prefix("mailto:")
    digests = [sha1(mbox.encode(), usedforsecurity=False).hexdigest() for mbox in mboxes]
    return learners.replace(addresses, digests) if digests else learners
