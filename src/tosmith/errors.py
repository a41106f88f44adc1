"""Everything that a user can cause raises one of these."""


class TosmithError(Exception):
    """The base of every error that a model, a file, an input or an argument can cause."""


class FileError(TosmithError):
    """A file is missing, damaged, of the wrong format, or cannot be written."""


class ConversionError(TosmithError):
    """A model, or one of its layers, has no valid TOSA form."""


class InputError(TosmithError):
    """An argument or an input array does not fit the model."""


class ExecutionError(TosmithError):
    """An engine cannot build a model, or the data breaks a rule of TOSA while it runs."""


class TosmithWarning(UserWarning):
    """The work is done, but its result is probably not what was meant."""


class TuningWarning(TosmithWarning):
    """A tuning record was not used, or not made. Only speed is at stake."""


class CacheWarning(TosmithWarning):
    """A build was not kept. Only time is at stake."""


class DeviceWarning(TosmithWarning):
    """Files may be left on a remote device."""


class Caution(str):
    """A note that is also given as a `TosmithWarning`."""


def require(condition: object, reason: str) -> None:
    """Refuse the layer at hand. The caller that knows the layer adds its name."""
    if not condition:
        raise ConversionError(reason)
