"""One job on several processes.

Every process runs the same program, and does its share where that calls `distributed_map`. The
first one writes the files. For a single process, each function here is trivial.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autoprotocol.errors import InputError
from autoprotocol.runtime.messages import Peers

peers: Peers | None = None
"""The job's other processes, if it has any. The command line sets it."""
_call_counter = itertools.count()


class ProcessMismatchError(InputError):
    """The processes of one job have different commands or inputs."""


def is_writer() -> bool:
    """Whether this is the process that writes the job's files."""
    return peers is None or peers.rank == 0


def own_share[In](items: Sequence[In]) -> Sequence[In]:
    """The items that `distributed_map` gives this process."""
    return items[peers.rank :: peers.size] if peers else items


def broadcast(make: Callable[[], bytes]) -> bytes:
    """Call `make` in the writer, and return its result in every process.

    All processes must call this, from their main thread.
    """
    if peers is None:
        return make()
    name = str(next(_call_counter))
    if not is_writer():
        return peers.receive(name)
    peers.send(name, content := make())
    return content


def check_alike(fingerprint: str, what: str) -> None:
    """Refuse a job in which this process's fingerprint is not the writer's.

    Args:
        fingerprint: Text that must be the same in all processes.
        what: What it stands for, such as "their inputs", for the message.
    """
    if peers and broadcast(fingerprint.encode) != fingerprint.encode():
        raise ProcessMismatchError(
            f"processes 0 and {peers.rank} differ in {what}. Give all the same command, files and "
            "package versions."
        )


def distributed_map[In](
    function: Callable[[In], dict[str, Any]], items: Sequence[In], other_inputs: object = None
) -> Iterator[dict[str, Any]]:
    """`in_parallel` across all processes.

    Args:
        function: Maps an item to named arrays.
        items: The same in every process.
        other_inputs: Whatever else the results depend on. The processes check that they agree on
            it.

    Yields:
        Every item's result, in order, in every process.
    """
    from safetensors.numpy import load

    from autoprotocol.runtime.devices import in_parallel
    from autoprotocol.runtime.trees import digest, packed

    if peers is None:
        yield from in_parallel(function, items)
        return
    check_alike(digest((items, other_inputs)), "their inputs")
    call = next(_call_counter)
    local_indices = own_share(range(len(items)))

    def compute_and_send(index: int) -> bytes:
        peers.send(f"{call}.{index}", result := packed(function(items[index])))
        return result

    local_results = in_parallel(compute_and_send, local_indices)
    for index in range(len(items)):
        yield load(
            next(local_results) if index in local_indices else peers.receive(f"{call}.{index}")
        )
