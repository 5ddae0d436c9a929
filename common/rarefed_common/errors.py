"""Errors that a user can act on. The CLI prints their message without a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class RarefedError(Exception):
    """One or two lines that name the cause and the next step."""


class DataError(RarefedError):
    """A site's data cannot be used. The message stays at the site."""


class PolicyError(RarefedError):
    """A site's own policy forbids the job."""


class ApprovalPending(PolicyError):
    """The site takes only jobs that it approved, and has not approved this one yet."""


class OutOfRange(RarefedError):
    """A value is not finite or does not fit its slot, so the site sits this sum out."""


class TrainingError(RarefedError):
    """The job cannot go on, for a reason that the opened sum shows.

    The message reaches the coordinator: it may quote the job file, but no count or value.
    """


class IntegrityError(RarefedError):
    """Something authenticated does not verify: it was altered, replayed or forged."""


class ProtocolError(RarefedError):
    """A peer sent something that the protocol does not allow."""


class OtherRelease(RarefedError):
    """An authentic state or plan is one that this release of rarefed does not write."""

    def __init__(self, difference: str) -> None:
        super().__init__(f"{difference} Install the same release everywhere.")


class StorageError(RarefedError):
    """A daemon's state cannot be read or written."""


@contextmanager
def explain_errors() -> Iterator[None]:
    """End the process with the message of a user's mistake, in place of a traceback."""
    try:
        yield
    except RarefedError as error:
        sys.exit(f"rarefed: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"rarefed: {cause}")
