"""The exceptions. Their messages are those of the command."""


class Error(Exception):
    """Any failure that pirc reports."""


class InputError(Error, ValueError):
    """The model, its weights or the data are at fault, or use something that pirc lacks."""


class UsageError(Error, ValueError):
    """The request itself is malformed, such as an option's value."""


class InternalError(Error):
    """A fault in pirc."""


class RunError(Error, RuntimeError):
    """The machine, a device or a peer could not do what a compiled model needs."""


class OutOfMemoryError(RunError, MemoryError):
    """A call needs more memory than there is, or than `workspace_limit`."""


class CancelledError(RunError):
    """`Model.cancel` ended the call."""


class TimedOutError(RunError, TimeoutError):
    """Another rank or stage did not answer in time."""


class PeerError(RunError):
    """Another rank or stage failed, refused, or disagrees with this one."""


class StateLostError(RunError):
    """An earlier call failed while it was changing the state, which must be set or reset."""
