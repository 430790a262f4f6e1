"""The `mbd` command. It parses, calls the library and prints; heavy imports wait until needed."""

import gc
import sys

from mbdcore.errors import MbdError


def main() -> None:
    gc.set_threshold(100_000)  # collecting during the large imports costs a fifth of the start
    from mbdcore.cli.commands import app

    try:
        app(prog_name="mbd")
    except (MbdError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
