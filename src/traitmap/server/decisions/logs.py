"""The service's log: one JSON object per line, with no ID, address, state or outcome."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

LOGGER = logging.getLogger("traitmap.server")


def log_event(event: str, level: int = logging.INFO, **fields: object) -> None:
    """Log `event` with `fields`, which must hold no personal data."""
    if LOGGER.isEnabledFor(level):
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        message = json.dumps({"time": time, "event": event, **fields})
        # Unlike `LOGGER.log`, this does not search the stack for the caller.
        LOGGER.handle(logging.LogRecord(LOGGER.name, level, "", 0, message, None, None))


class _UvicornHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The template is logged without its arguments, which can hold a path or an address.
        log_event("server", record.levelno, message=str(record.msg).partition("\n")[0])


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Within the block, write the log and Uvicorn's warnings to standard error."""
    handlers = {
        LOGGER: logging.StreamHandler(sys.stderr),
        logging.getLogger("uvicorn"): _UvicornHandler(logging.WARNING),
    }
    level = LOGGER.level
    LOGGER.setLevel(logging.INFO)
    for logger, handler in handlers.items():
        logger.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.setLevel(level)
        for logger, handler in handlers.items():
            logger.removeHandler(handler)
