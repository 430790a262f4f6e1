"""The `mbd` command. It parses, calls the library and prints; heavy imports wait until needed."""

import sys

from mbdcore.errors import MbdError


def main() -> None:
    from mbdcore.cli.commands import app

    try:
        app(prog_name="mbd")
    except (MbdError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
