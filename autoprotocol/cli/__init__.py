"""The command line: arguments, exit codes and what is printed."""

import contextlib
import gc
import io
import os
import sys
import warnings

from autoprotocol.cli.commands import app
from autoprotocol.errors import UserError
from autoprotocol.runtime.cache import set_cache_for_command


def main() -> None:
    """Run a command. A `UserError` is printed without a traceback, and sets the exit status."""
    set_cache_for_command()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # others may share the GPU
    gc.set_threshold(50_000)  # imports and tracing create millions of long-lived objects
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
        gc.freeze()  # skips a slow garbage collection at exit
