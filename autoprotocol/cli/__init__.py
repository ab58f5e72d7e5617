"""The command line: arguments, exit codes and what is printed."""

import contextlib
import gc
import io
import sys
import warnings

from autoprotocol.cli.commands import app
from autoprotocol.errors import UserError
from autoprotocol.runtime.startup import set_up_command


def main() -> None:
    set_up_command()
    gc.set_threshold(50_000)  # imports and tracing make millions of objects, and keep them
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with contextlib.ExitStack() as stack:
            app(obj=stack)
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(error.status)
    finally:
        gc.freeze()  # so that the exit does not search them all again
