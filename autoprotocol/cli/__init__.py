"""The command line: arguments, exit codes and JAX's start-up settings."""

import io
import os
import sys
import warnings

import platformdirs

from autoprotocol.cli.commands import app
from autoprotocol.errors import InputError, TrainingError


def main() -> None:
    # Compiling is most of a small job, so the compiled code is kept between runs.
    cache = platformdirs.user_cache_path("autoprotocol") / "jax"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (InputError, TrainingError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
