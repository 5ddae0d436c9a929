"""A daemon's log is often collected and kept, so its messages about the data quote no cell."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from rarefed_common.errors import DataError
from rarefed_common.job import Job

_READER_LOG = logging.getLogger("rarefed_client.tables.matching")
_QUOTATION = re.compile(r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"[^"\n]*'[^"\n]*")""")  # as by repr


@contextmanager
def quoting_only_the_job(job: Job) -> Iterator[None]:
    """In the reader's notes and errors, blank every quotation that is not a word of the job."""

    def blanked(message: str) -> str:
        public = set(_QUOTATION.findall(repr(job.data.model_dump())))
        return _QUOTATION.sub(lambda found: found[0] if found[0] in public else "'...'", message)

    def blank(record: logging.LogRecord) -> bool:
        record.msg, record.args = blanked(record.getMessage()), None
        return True

    _READER_LOG.addFilter(blank)
    try:
        yield
    except DataError as error:
        message = blanked(str(error))
        hint = "" if message == str(error) else " `rarefed check` shows the values."
        raise DataError(message + hint) from None
    finally:
        _READER_LOG.removeFilter(blank)
