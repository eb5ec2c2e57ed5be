"""The `steward` command. It execs the C program, so signals and the exit status need no relay."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "steward"
    # Python ignores these signals. That setting would survive the exec, and reach child processes.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, ["steward", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"steward: cannot start '{program}': {error.strerror}. Install the package again")


if __name__ == "__main__":
    main()
