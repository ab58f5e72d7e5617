"""JAX's persistent cache of compiled code, since compiling is most of a small job."""

import contextlib
import os
import warnings
import zlib
from collections.abc import Iterator
from compression import zstd
from pathlib import Path

import platformdirs

_FOLDER_SETTING = "jax_compilation_cache_dir"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # JAX compresses with Zstandard where it can, or else zlib


def set_cache_for_command() -> None:
    """Set the cache for the whole process, before JAX is imported, unless the user has."""
    for name, value in _settings().items():
        os.environ.setdefault(name.upper(), str(value))


@contextlib.contextmanager
def keeping_compiled_code() -> Iterator[None]:
    """Use the cache during one job. The rest of the caller's program keeps its own settings."""
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    job_settings = {} if jax.config.values[_FOLDER_SETTING] else _settings()
    previous_settings = {name: jax.config.values[name] for name in job_settings}

    def use(settings: dict[str, str | float]) -> None:
        for name, value in settings.items():
            jax.config.update(name, value)
            reset_cache()

    use(job_settings)
    try:
        remove_damaged_entries(Path(jax.config.values[_FOLDER_SETTING]))
        with warnings.catch_warnings():
            # Another process can have an entry half written, which is then compiled again.
            warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation")
            yield
    finally:
        use(previous_settings)


def remove_damaged_entries(folder: Path) -> None:
    """Delete the entries that a kill or a full disk cut short, which JAX would never write again.

    Only entries that changed since the last call are read.
    """
    stamp = folder / "last-checked"
    with contextlib.suppress(OSError):  # a job still runs if the cache is unusable
        checked_ns = stamp.stat().st_mtime_ns if stamp.exists() else 0
        stamp.touch()
        for entry in folder.glob("*-cache"):
            with contextlib.suppress(FileNotFoundError):  # another process has deleted it
                if entry.stat().st_mtime_ns >= checked_ns and not _is_intact(entry.read_bytes()):
                    entry.unlink()


def _is_intact(entry: bytes) -> bool:
    try:
        return bool((zstd if entry.startswith(_ZSTD_MAGIC) else zlib).decompress(entry))
    except zlib.error, zstd.ZstdError:
        return False


def _settings() -> dict[str, str | float]:
    return {
        _FOLDER_SETTING: str(platformdirs.user_cache_path("autoprotocol") / "jax"),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
