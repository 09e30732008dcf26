"""The one way to report a failure that the product expects."""


class Failure(Exception):
    """Something went wrong, and the message says what and how to put it right."""

    exit_code = 1


class BadInput(Failure):
    """The fault lies in a file, a setting or an argument that the user gave."""

    exit_code = 2
