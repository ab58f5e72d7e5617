"""One process's cores and devices."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor

import jax

_worker = threading.local()


def is_cpu() -> bool:
    """Whether JAX computes on the CPU."""
    return jax.default_backend() == "cpu"


def batch_size(cpu: int, gpu: int) -> int:
    """The size for this backend: a CPU wants what fits its cache, and a GPU enough to fill it."""
    return cpu if is_cpu() else gpu


def in_parallel[In, Out](function: Callable[[In], Out], items: Iterable[In]) -> Iterator[Out]:
    """`map` across the cores and devices.

    Results come in the order of `items`, and do not depend on the number of cores or devices.
    """
    stop = threading.Event()
    devices = jax.local_devices()

    def on_device(item: In, device: jax.Device) -> Out:
        _worker.stop = stop
        with jax.default_device(device if len(devices) > 1 else None):
            return function(item)

    # A scheduler may give this process only some of the machine's cores.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPoolExecutor(max(cores or 1, len(devices)))
    try:
        yield from pool.map(on_device, items, itertools.cycle(devices))
    finally:
        stop.set()  # so that Ctrl-C does not wait for a whole training
        pool.shutdown(cancel_futures=True)


def run_concurrently(*jobs: Callable[[], object]) -> list:
    """Call several functions at once, and return their results in order."""
    return list(in_parallel(lambda job: job(), jobs))


def stop_if_cancelled() -> None:
    """Raise `CancelledError` if `in_parallel` was interrupted. Long jobs call this regularly."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise CancelledError
