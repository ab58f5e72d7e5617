"""Joining a job of several processes, and ending it for all when one fails."""

import contextlib
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Annotated, NoReturn

from typer import Context, Option

from autoprotocol.errors import InputError, UserError
from autoprotocol.runtime import cluster

_BEAT_S = 0.5
_LOOPBACK = re.compile(r"localhost:|127\.|\[::1\]")  # then no other machine is listened to
_leaving = threading.RLock()
_REMEDY = "Run the job again; optimize and sweep go on from their checkpoints."


def options(
    context: Context,
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Of a job on several machines: process 0.")
    ] = None,
    size: Annotated[
        int | None,
        Option(
            "--processes", metavar="N", min=1, help="How many share it. [default: srun's, or 1]"
        ),
    ] = None,
    rank: Annotated[
        int | None, Option("--process", metavar="I", help="Which this is, from 0.")
    ] = None,
    patience_s: Annotated[
        float,
        Option(
            metavar="S", min=1, max=86_400, help="After this silence, a process counts as lost."
        ),
    ] = 60,
) -> None:
    size = size or _slurm_tasks()
    if size > 1 or coordinator or rank:
        command = sys.argv[sys.argv.index(context.invoked_subcommand or "") :]
        context.obj.enter_context(_joined(coordinator, size, rank, patience_s, command))


def _slurm_tasks() -> int:
    """Those of the `srun` that started this process. A batch script or a terminal has one."""
    return 1 if "SLURM_PTY_PORT" in os.environ else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


@contextlib.contextmanager
def _joined(
    coordinator: str | None, size: int, rank: int | None, patience_s: float, command: list[str]
) -> Iterator[None]:
    """A failure ends the process here, since JAX would wait minutes for the others at exit."""
    if size == 1 or (_slurm_tasks() == 1 and (coordinator is None or rank is None)):
        raise InputError("outside srun, give all of --coordinator, --processes and --process.")
    if coordinator is not None and not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"--coordinator is {coordinator!r}. Give process 0's HOST:PORT.")
    if rank is not None and not 0 <= rank < size:
        raise InputError(f"--process is {rank}. Give each process its own of 0 to {size - 1}.")
    print(f"Joining {size} processes. For a job of its own, use --processes 1.", file=sys.stderr)
    import jax
    from jax._src.distributed import global_state  # JAX has no public name for its store

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.distributed.initialize(
        coordinator,
        size,
        rank,
        coordinator_bind_address=coordinator if _LOOPBACK.match(coordinator or "") else None,
        heartbeat_timeout_seconds=round(patience_s) + 60,
    )
    store, rank, _ = cluster.member = cluster.Member(
        global_state.client, global_state.process_id, size
    )
    is_over = threading.Event()
    watch = threading.Thread(target=_watch, args=(is_over, patience_s), daemon=True)
    watch.start()
    if not cluster.is_writer():
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
    try:
        cluster.check_alike(repr(command), "their commands")
        yield
    except UserError as error:
        _fail(str(error), error.status)
    except BaseException as error:
        if not isinstance(error, SystemExit):
            _fail(traceback.format_exc(), 1)
        if error.code:
            _fail("", int(error.code))
    store.wait_at_barrier("done", cluster.FOREVER_MS)
    is_over.set()
    watch.join()
    jax.distributed.shutdown()


def _watch(is_over: threading.Event, patience_s: float) -> None:
    """Each process counts up in the store, and ends the job if another has stopped counting."""
    store, rank, size = cluster.member
    seen = {f"beat/{i}": ("", time.monotonic()) for i in range(size)}
    try:
        while not is_over.is_set():
            store.key_value_increment(f"beat/{rank}", 1)
            for name, count in store.key_value_dir_get("beat"):
                if count != seen[name][0]:
                    seen[name] = count, time.monotonic()
            for other, (_, since_s) in enumerate(seen.values()):
                if time.monotonic() > since_s + patience_s:
                    _fail(f"process {other} is lost: silent for {patience_s:g} s. {_REMEDY}", 1)
            # Waiting in the store shows at once if it goes, with process 0.
            try:
                reason = store.blocking_key_value_get("failed", round(1000 * _BEAT_S))
            except RuntimeError as error:
                if "DEADLINE_EXCEEDED" not in str(error):
                    raise
            else:
                _leave(reason, 1)
    except RuntimeError:
        _leave(f"process 0, the coordinator, is lost. {_REMEDY}", 1)


def _fail(message: str, status: int) -> NoReturn:
    reason = f"process {cluster.member.rank} has ended the job. {message}"
    with _leaving:
        with contextlib.suppress(RuntimeError):
            cluster.member.store.key_value_set("failed", reason, allow_overwrite=True)
        _leave(message, status)


def _leave(message: str, status: int) -> NoReturn:
    with _leaving:
        sys.stdout.flush()
        print(message.strip(), file=sys.stderr, flush=True)
        if cluster.is_writer():
            time.sleep(4 * _BEAT_S)  # it holds the store, from which the others read the reason
        os._exit(status)
