"""The errors that a coach's caller must tell apart, as the HTTP service does by status."""

from traitmap.errors import InputError, TraitmapError


class NotFoundError(InputError):
    """The decision or the person is not stored."""


class ConflictError(InputError):
    """The decision already has a different outcome."""


class DatabaseError(TraitmapError):
    """The database failed or is unreachable. The call is safe to repeat with its `request_id`."""
