"""JAX's settings. A user's own take precedence."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

import platformdirs


def prefer_wide_vectors() -> None:
    """XLA leaves half of an AVX-512 register empty, unless it is told before its first work."""
    flags = os.environ.get("XLA_FLAGS", "")
    if "prefer_vector_width" not in flags and flags.strip()[:1] in ("", "-"):  # else it is a file
        os.environ["XLA_FLAGS"] = f"--xla_cpu_prefer_vector_width=512 {flags}".strip()


def set_up_command() -> None:
    """Before JAX is imported."""
    _expect_shared_cache()
    settings = _cache_settings() | {"xla_python_client_preallocate": "false"}
    for name, value in settings.items():
        os.environ.setdefault(name.upper(), str(value))


@contextlib.contextmanager
def keeping_compiled_code() -> Iterator[None]:
    """For a job that Python calls. The rest of the caller's program keeps its own settings."""
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    _expect_shared_cache()
    ours = {} if jax.config.values["jax_compilation_cache_dir"] else _cache_settings()
    theirs = {name: jax.config.values[name] for name in ours}

    def use(settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            jax.config.update(name, value)
            reset_cache()

    use(ours)
    try:
        yield
    finally:
        use(theirs)


def _expect_shared_cache() -> None:
    """Another process can have an entry half written, which is then compiled again."""
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _cache_settings() -> dict[str, Any]:
    """Compiling is most of a small job."""
    return {
        "jax_compilation_cache_dir": str(platformdirs.user_cache_path("autoprotocol") / "jax"),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
