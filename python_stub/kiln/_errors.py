"""The exceptions. Each message is a cause, and then a remedy on an indented line."""


class KilnError(Exception):
    """The base of the others."""


class InputError(KilnError, ValueError):
    """A model, tensor, option or file that Kiln refuses."""


class AbsentModelError(InputError):
    """This and the next are apart only because clients of ONNX Runtime catch them apart."""


class UnreadableModelError(InputError):
    """A file that is no ONNX model."""


class ModuleError(KilnError):
    """A compiled module that is unreadable, damaged, or for another machine or a newer runtime."""


class ResourceError(KilnError, MemoryError):
    """The system refused memory or a thread, or a run would pass its memory limit."""


class DeviceError(KilnError):
    """No GPU suits the module, or its driver reported a failure."""


class InternalError(KilnError):
    """A bug in Kiln."""


_BY_STATUS = {
    1: InputError,
    2: ModuleError,
    3: ModuleError,
    4: ModuleError,
    5: InputError,
    6: ResourceError,
    8: DeviceError,
}


def for_status(status: int, message: str) -> KilnError:
    """The exception for a `kiln_status`."""
    return _BY_STATUS.get(status, InternalError)(message)
