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

from autoprotocol.errors import InputError, UserError, adding_remedy
from autoprotocol.runtime import cluster, slurm
from autoprotocol.runtime.messages import JoinError, Peers, RankError

_LINGER_S = 0.5
_exit_lock = threading.RLock()


def options(
    context: Context,
    coordinator: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="The address of process 0, in a multi-process job."),
    ] = None,
    size: Annotated[
        int | None,
        Option(
            "--processes",
            metavar="N",
            min=1,
            help="The number of processes in the job. [default: srun's, or 1]",
        ),
    ] = None,
    rank: Annotated[
        int | None, Option("--process", metavar="I", help="This process's number, from 0.")
    ] = None,
    patience_s: Annotated[
        float,
        Option(
            metavar="S",
            min=1,
            max=86_400,
            help="A process that is silent for this many seconds counts as lost.",
        ),
    ] = 60,
) -> None:
    """Join a multi-process job, if the options or Slurm's variables describe one."""
    size = size or slurm.task_count()
    if size == 1 and not coordinator and not rank:
        return
    if size > 1 and slurm.task_count() > 1:
        coordinator = coordinator or slurm.coordinator()
        rank = slurm.task_rank() if rank is None else rank
        slurm.keep_own_gpu()
    if size == 1 or coordinator is None or rank is None:
        raise InputError("outside srun, give all of --coordinator, --processes and --process.")
    address = re.fullmatch(r"\[?(.+?)]?:(\d{1,5})", coordinator)
    if not address or not 0 < int(address[2]) < 2**16:
        raise InputError(f"--coordinator is {coordinator!r}. Give process 0's HOST:PORT.")
    if not 0 <= rank < size:
        raise InputError(f"--process is {rank}. Give each process its own of 0 to {size - 1}.")
    print(f"Joining {size} processes. For a job of its own, use --processes 1.", file=sys.stderr)
    with (
        adding_remedy(JoinError, "Check --coordinator, and that all were started."),
        adding_remedy(RankError, f"Give all --processes {size}, and each its own --process."),
    ):
        peers = Peers((address[1], int(address[2])), rank, size, patience_s, _exit_now)
    command = sys.argv[sys.argv.index(context.invoked_subcommand or "") :]
    context.obj.enter_context(_as_member(peers, command))


@contextlib.contextmanager
def _as_member(peers: Peers, command: list[str]) -> Iterator[None]:
    """Run the command as one of the job's processes. If it fails, the others are told why."""

    def fail(message: str, status: int) -> NoReturn:
        with _exit_lock:
            peers.report_failure(f"process {peers.rank} has ended the job. {message}")
            _exit_now(message, status)

    cluster.peers = peers
    if not cluster.is_writer():
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
    remedy = "For separate jobs under one srun, put --processes 1 first."
    try:
        with adding_remedy(cluster.ProcessMismatchError, remedy):
            cluster.check_alike(repr(command), "their commands")
            yield
    except UserError as error:
        fail(str(error), error.status)
    except SystemExit as error:
        if error.code:
            fail("", int(error.code))
    except BaseException:
        fail(traceback.format_exc(), 1)
    peers.close()


def _exit_now(message: str, status: int = 1) -> NoReturn:
    """Exit immediately, from any thread: the main thread may be waiting for a lost process."""
    with _exit_lock:
        sys.stdout.flush()
        print(message.strip(), file=sys.stderr, flush=True)
        time.sleep(_LINGER_S)  # closing a socket can discard the reason before others have read it
        os._exit(status)
