"""Makes `import onnxruntime` find Kiln, for a process that asks."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from kiln import _inference_session
from kiln._errors import InputError
from kiln._inference_session import SessionKeywords, check_keywords

if TYPE_CHECKING:
    from typing_extensions import Unpack

# It holds a package called onnxruntime, and metadata by which `importlib.metadata` reports that as installed.
PATH = Path(__file__).absolute().with_name("_stand_in_path")


def replace_onnxruntime(**options: Unpack[SessionKeywords]) -> None:
    """From now on, `import onnxruntime` gives Kiln in this process. Nothing is installed or removed.

    `options` become the defaults of every `InferenceSession` for an ONNX model, since a client makes its own.
    """
    check_keywords(options)
    imported = sys.modules.get("onnxruntime")
    if imported is not None and not getattr(imported, "__version__", "").endswith("+kiln"):
        raise InputError(
            "ONNX Runtime itself has already been imported\n"
            "  call kiln.replace_onnxruntime() before importing anything that uses it"
        )
    _inference_session.defaults = options
    sys.path[:] = [str(PATH), *(entry for entry in sys.path if entry != str(PATH))]
