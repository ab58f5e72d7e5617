"""The progress of each stage of a job, kept in one file.

A stage's state is stored under a digest of all its inputs. So a restarted job resumes only the
stages whose inputs are unchanged, and ends with the result of an uninterrupted one.
"""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import jax
import numpy as np
from jaxtyping import PyTree
from safetensors import SafetensorError
from safetensors.numpy import load

from autoprotocol.errors import InputError, TrainingError
from autoprotocol.runtime import cluster
from autoprotocol.runtime.trees import digest, packed

INTERVAL_S = 5.0
"""The least time between two writes of the file."""


class Checkpoint:
    """The stored states of a job's stages.

    Args:
        path: The file, which is read if it exists. With None, nothing is stored.

    Attributes:
        is_resumed: Whether the file held any state.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._file = path if cluster.is_writer() else None
        self._is_enabled = bool(path)
        self._lock = threading.Lock()
        self._written_s = -math.inf
        self._arrays: dict[str, np.ndarray] = {}
        stored = (
            cluster.broadcast(lambda: path.read_bytes() if path.exists() else b"") if path else b""
        )
        try:
            self._arrays = load(stored) if stored else {}
        except SafetensorError:
            raise InputError(
                f"{path}: this checkpoint is damaged. Delete it to start anew."
            ) from None
        self.is_resumed = bool(self._arrays)

    def name(self, *inputs: PyTree) -> str:
        """The name of the stage that has these inputs, for `get` and `put`."""
        return digest(inputs) if self._is_enabled else ""

    def get(self, name: str, start: PyTree) -> PyTree:
        """The stage's last stored state, or `start` if there is none.

        The stored state must have the tree structure of `start`. Its arrays may have other shapes.
        """
        leaves, structure = jax.tree.flatten(start)
        if f"{name}.0" not in self._arrays:
            return start
        return jax.tree.unflatten(
            structure, (self._arrays[f"{name}.{i}"] for i in range(len(leaves)))
        )

    def put(self, name: str, state: PyTree) -> None:
        """Store a stage's state, and write the file if `INTERVAL_S` has passed."""
        if self._file:
            arrays = {f"{name}.{i}": np.asarray(x) for i, x in enumerate(jax.tree.leaves(state))}
            with self._lock:
                self._arrays |= arrays
            if time.monotonic() > self._written_s + INTERVAL_S:
                self._write()

    def _write(self) -> None:
        with self._lock:
            if self._file and self._arrays:
                self._written_s = time.monotonic()
                partial_file = self._file.with_suffix(".part")
                # A job that cannot keep a checkpoint may still finish.
                with contextlib.suppress(OSError):
                    with partial_file.open("wb") as file:
                        file.write(packed(self._arrays))
                        file.flush()
                        os.fsync(file.fileno())
                    partial_file.replace(self._file)

    @contextlib.contextmanager
    def until_done(self) -> Iterator[Self]:
        """Write the file if the block is interrupted, and delete it if the block ends.

        It is also deleted after a `TrainingError`, which a resumed job would only repeat.
        """
        try:
            yield self
        except TrainingError:
            self._delete()
            raise
        except BaseException:
            self._write()
            raise
        self._delete()

    def _delete(self) -> None:
        if self._file:
            self._file.unlink(missing_ok=True)
            self._file.with_suffix(".part").unlink(missing_ok=True)


NO_CHECKPOINT = Checkpoint()
