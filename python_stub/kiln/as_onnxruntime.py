"""Runs a command in which Python's `import onnxruntime` gives Kiln.

Usage: python -m kiln.as_onnxruntime COMMAND [ARGUMENT ...]
"""

import os
import sys

from kiln._programs import become
from kiln._stand_in import PATH


def _main(command: list[str]) -> None:
    if not command or command[0].startswith("-"):
        print(__doc__, end="")
        sys.exit(0 if command in (["-h"], ["--help"]) else 2)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PATH), os.environ.get("PYTHONPATH")]))
    try:
        become(command)
    except OSError as error:
        sys.exit(f"error: {command[0]}: {error.strerror}\n  give a command, such as: python script.py")


if __name__ == "__main__":
    _main(sys.argv[1:])
