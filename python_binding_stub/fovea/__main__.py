"""Starts the `fovea` command that the package carries."""

import os
import signal
import sys

from ._library import NATIVE


def main() -> None:
    command = NATIVE / "fovea"
    if not command.exists():
        sys.exit("fovea: this package was built without the command, which needs Jansson and protobuf-c")
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command, ["fovea", *sys.argv[1:]])


if __name__ == "__main__":
    main()
