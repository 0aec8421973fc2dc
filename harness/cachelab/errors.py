"""Failures that end in one message and an exit code, never in a traceback."""


class CachelabError(Exception):
    """Something that the user can act on."""

    exit_code: int


class InputError(CachelabError):
    """Bad usage or a bad file."""

    exit_code = 2


class LabError(CachelabError):
    """The lab could not do what was asked, so nothing can be vouched for."""

    exit_code = 3
