"""The `steward` command: an exec of the program, so signals and the status need no passing on."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "steward"
    # Python ignores these. That would outlast the exec, and reach the programs that it starts.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, ["steward", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"steward: cannot start '{program}': {error.strerror}. Install the package again")


if __name__ == "__main__":
    main()
