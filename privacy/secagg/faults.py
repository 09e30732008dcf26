"""Why an attempt stops, by name."""

from enum import Enum


class Reason(Enum):
    OUT_OF_TURN = "a message came out of turn"
    MALFORMED = "a message was malformed"
    TOO_FEW = "too few members are left"
    TOO_MANY = "the round has too many members"
    LEFT_OUT = "this node was left out of the round"
    UNKNOWN_MEMBER = "a party is not in the membership folder"
    BAD_SIGNATURE = "keys were not signed by their member"
    OTHER_ROUND = "keys were made for another run, round or attempt"
    OTHER_MODEL = "members were given different models or plans"
    PEER_WITHOUT_DP = "a member of the round trains without differential privacy"
    BAD_KEY = "a key is weak, or is used twice"
    BAD_CIPHERTEXT = "a sealed share was altered, or was made for another list of members"
    MISSING_SHARE = "this node holds no share from a listed survivor"
    INCONSISTENT_SURVIVORS = "members did not sign one list of survivors"
    BAD_SHARE = "revealed shares do not give the secret that was committed to"


class RoundAborted(Exception):
    """This attempt is over, with nothing unmasked."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason.value} ({self.detail})" if self.detail else self.reason.value


class BadContribution(Exception):
    """The aggregator turned one message down. The attempt goes on as if it had not been sent."""
