"""Starts the programs that come with the package.

The compiler has a process of its own, so that Ctrl-C stops it at once and its LLVM and protobuf meet no others.
"""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from kiln._errors import InputError, InternalError

COMPILER = Path(__file__).parent / "bin" / "kiln"
RUNNER = COMPILER.with_name("kiln-run")

logger = logging.getLogger("kiln")

_REFUSALS = (1, 2)
_LIBRARY_MISSING = 127


def require_compiler(purpose: str, failure: type[BaseException] = InputError) -> None:
    if not COMPILER.exists():
        raise failure(
            f"{purpose} needs Kiln's compiler, and this installation has only its runtime\n"
            "  compile the model to a .kiln module on a machine that has the full package, `kiln`, and load that here"
        )


def run_compiler(arguments: Sequence[str]) -> None:
    """Logs what `kiln` prints as it goes, and raises its error."""
    failure: list[str] = []
    with subprocess.Popen(
        [COMPILER, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="backslashreplace",
    ) as process:
        try:
            for line in process.stdout or ():
                if failure or "error: " in line or "error while loading" in line:
                    failure.append(line)
                else:
                    logger.log(logging.WARNING if line.startswith("warning: ") else logging.INFO, line.rstrip())
        except BaseException:
            process.kill()  # Modules appear by a rename and logs survive this.
            raise

    message = "".join(failure).removeprefix("error: ").rstrip()
    if process.returncode == 0:
        if message:
            logger.warning(message)
    elif process.returncode == -signal.SIGINT:
        raise KeyboardInterrupt
    elif process.returncode in _REFUSALS:
        raise InputError(message)
    elif process.returncode == _LIBRARY_MISSING:
        raise InputError(f"{message}\n  run scripts/install-dependencies from Kiln's source on this machine")
    else:
        raise InternalError(message or f"the compiler ended with status {process.returncode}")


def become(command: Sequence[str]) -> NoReturn:
    # Python ignores these, which the program would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], list(command))


def kiln_command() -> NoReturn:
    require_compiler("error: this command", SystemExit)
    become([str(COMPILER), *sys.argv[1:]])


def kiln_run_command() -> NoReturn:
    become([str(RUNNER), *sys.argv[1:]])
