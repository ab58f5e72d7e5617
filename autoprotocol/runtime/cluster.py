"""One job on several processes, through the store of JAX's distributed runtime.

Every process runs the same program, and does its share where that calls `shared_out`. The first
one writes the files. For a single process, each function here is trivial.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from autoprotocol.errors import InputError

_In = TypeVar("_In")
FOREVER_MS = 2**40  # a lost process is found by its heartbeat


class Member(NamedTuple):
    store: Any = None
    rank: int = 0
    size: int = 1


member = Member()
"""This process's place in the job. The command line sets it."""
_turns = itertools.count()


def is_writer() -> bool:
    return member.rank == 0


def own_share(items: Sequence[_In]) -> Sequence[_In]:
    """What `shared_out` gives this process."""
    return items[member.rank :: member.size]


def agreed(make: Callable[[], bytes]) -> bytes:
    """The writer's answer, in every process. All must ask, from their main thread."""
    if member.size == 1:
        return make()
    name = str(next(_turns))
    return _sent(name, make()) if is_writer() else _received(name)


def check_alike(mark: str, what: str) -> None:
    if agreed(mark.encode) != mark.encode():
        raise InputError(
            f"processes 0 and {member.rank} differ in {what}. Give all the same command, files and "
            "package versions. For separate jobs under one srun, put --processes 1 first."
        )


def shared_out(
    function: Callable[[_In], dict[str, Any]], items: Sequence[_In], given: Any = None
) -> Iterator[dict[str, Any]]:
    """`in_parallel` over all processes, for a function that returns named arrays.

    Each process gets every result. `given` is whatever else the results depend on.
    """
    from safetensors.numpy import load

    from autoprotocol.runtime.devices import in_parallel
    from autoprotocol.runtime.trees import digest, packed

    if member.size == 1:
        yield from in_parallel(function, items)
        return
    check_alike(digest((items, given)), "their inputs")
    turn, places = next(_turns), range(len(items))
    own = in_parallel(lambda i: _sent(f"{turn}.{i}", packed(function(items[i]))), own_share(places))
    for i in places:
        yield load(next(own) if i in own_share(places) else _received(f"{turn}.{i}"))


def _sent(name: str, data: bytes) -> bytes:
    member.store.key_value_set_bytes(f"sent/{name}", data)
    return data


def _received(name: str) -> bytes:
    data = member.store.blocking_key_value_get_bytes(f"sent/{name}", FOREVER_MS)
    if member.store.key_value_increment(f"read/{name}", 1) == member.size - 1:
        member.store.key_value_delete(f"sent/{name}")
    return data
