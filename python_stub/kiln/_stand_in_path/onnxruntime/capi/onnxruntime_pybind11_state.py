"""The names by which clients catch ONNX Runtime's exceptions."""

from kiln._errors import AbsentModelError, InputError, KilnError, UnreadableModelError

Fail = KilnError
RuntimeException = KilnError
InvalidArgument = InputError
InvalidGraph = InputError
InvalidProtobuf = UnreadableModelError
NoSuchFile = AbsentModelError
