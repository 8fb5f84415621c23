"""Errors of the gallery that callers tell apart."""

from ridgelight_core.errors import DeviceError, InputError


class GalleryCorruptError(InputError):
    """Stored data is malformed or fails authentication."""


class GalleryUnavailableError(DeviceError):
    """The database is unreachable, locked or unwritable. A later attempt may succeed."""


class UnknownPersonError(InputError):
    """No enrolled person has the given name, ID or credential."""


class UnknownSampleError(InputError):
    """No enrolled sample has the given ID, or belongs to the given hand."""


class NameConflictError(InputError):
    """A name belongs to another person, or to more than one."""


class CredentialConflictError(InputError):
    """A credential belongs to another person."""


class ConcurrentModificationError(DeviceError):
    """The gallery changed between a check and the write that depends on it."""
