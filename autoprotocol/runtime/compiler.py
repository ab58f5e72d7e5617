"""Every option and hint that we give XLA's CPU backend. They change the speed, not the results.

None of them is a stable interface of JAX. So each is tried on a tiny program before its first use,
and left out if this version rejects or ignores it. `AUTOPROTOCOL_COMPILER_HINTS=0` leaves out all.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import xla_metadata
from jax.extend.core import Primitive, get_opaque_trace_state
from jax.interpreters import ad, batching, mlir
from jaxtyping import Float

from autoprotocol.runtime.devices import is_cpu

type _Options = dict[str, Any]
type _FlatFunction = Callable[..., list[Array]]

OFF_SWITCH = "AUTOPROTOCOL_COMPILER_HINTS"

_OPTIONS: dict[str, _Options] = {
    # XLA otherwise leaves half of an AVX-512 register empty.
    "wide_vectors": {"xla_cpu_prefer_vector_width": 512},
    # Our kernels take microseconds, and splitting them between threads slows them down.
    "one_thread": {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"},
    # A network's training compiles in half the time, and runs as fast.
    "light_optimization": {"xla_backend_optimization_level": 1},
}


def compiler_options() -> _Options:
    """Options that speed up `simulate` inside your own `jax.jit`, on a CPU with AVX-512.

    Returns:
        The `compiler_options` argument of the outermost `jax.jit`. It holds only what the
        installed JAX accepts, and is empty on a GPU.
    """
    return _options("wide_vectors")


def jit[T](
    function: Callable[..., T],
    *,
    one_thread: bool = True,
    quick_compile: bool = True,
    **jit_arguments: Any,
) -> Callable[..., T]:
    """`jax.jit` with our options. Inside another transformation, the outermost `jit` sets them.

    Matrix products have full precision on every device.

    Args:
        function: What to compile.
        one_thread: Keep each kernel on one thread, for work that `in_parallel` spreads over cores.
        quick_compile: Prefer a short compilation. It can make the analytical solver's gradient
            four times slower.
        jit_arguments: Passed on to `jax.jit`.
    """
    hints = ["wide_vectors"]
    if one_thread:
        hints.append("one_thread")
    if quick_compile:
        hints.append("light_optimization")
    nested = jax.jit(function, **jit_arguments)

    @functools.cache  # not at import, since a probe starts JAX's backend
    def outermost() -> Callable[..., T]:
        return jax.jit(function, compiler_options=_options(*hints), **jit_arguments)

    @functools.wraps(function)
    def compiled(*arguments: Any, **keywords: Any) -> T:
        # A GPU would otherwise round the factors of a matrix product to ten bits.
        with contextlib.nullcontext() if is_cpu() else jax.default_matmul_precision("highest"):
            return (nested if _is_tracing() else outermost())(*arguments, **keywords)

    return compiled


def materialize(value: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The value itself, computed once however many times it is used. So are its derivatives.

    XLA copies cheap arithmetic into every kernel that needs the result. An optimization barrier
    stops that.
    """
    return _materialize_p.bind(value) if jnp.ndim(value) else value


def as_one_kernel[T](function: Callable[..., T], in_turn: bool = False) -> Callable[..., T]:
    """The function, compiled as one kernel. Under differentiation it is the plain function.

    XLA otherwise launches each of many microsecond kernels separately, which can triple the time.

    Args:
        function: Of pytrees of arrays, with no large reduction.
        in_turn: Under `vmap`, loop over the batch inside the kernel. Otherwise `vmap` too gives
            the plain function.
    """

    def fused(*arguments: Any) -> T:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        captured = len(traced.consts)

        def flat(*operands: Array) -> list[Array]:
            return jax.core.eval_jaxpr(traced.jaxpr, operands[:captured], *operands[captured:])

        operands = (*traced.consts, *jax.tree.leaves(arguments))
        results = _kernel_p.bind(
            *operands, function=flat, avals=tuple(traced.out_avals), in_turn=in_turn
        )
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return fused


def hints_in_use() -> dict[str, bool]:
    """For each option and hint, whether this process uses it."""
    return {name: _is_usable(name) for name in _PROBES}


# Probes


@functools.cache
def _is_usable(hint: str) -> bool:
    if os.environ.get(OFF_SWITCH) == "0" or not is_cpu():
        return False
    try:
        return _PROBES[hint]()
    except Exception:  # a later JAX may refuse in any way
        return False


def _options(*hints: str) -> _Options:
    return {key: x for hint in filter(_is_usable, hints) for key, x in _OPTIONS[hint].items()}


def _optimized_hlo(function: Callable[[Array], Any], options: _Options | None = None) -> str:
    large = jax.ShapeDtypeStruct((2**22,), jnp.float32)  # so that XLA would split it; never made
    with jax.core.eval_context(), jax.log_compiles(False):
        return jax.jit(function).lower(large).compile(options).as_text() or ""


def _is_accepted(hint: str) -> bool:
    """XLA raises an error for an option that it does not have."""
    return bool(_optimized_hlo(jnp.exp, _OPTIONS[hint]))


_PROBES: dict[str, Callable[[], bool]] = {
    **{name: functools.partial(_is_accepted, name) for name in _OPTIONS},
    # XLA accepts any name for a pass, so only the result shows that this one was skipped.
    "one_thread": lambda: (
        '"outer_dimension_partitions":["' not in _optimized_hlo(jnp.exp, _OPTIONS["one_thread"])
    ),
    "barrier": lambda: (
        _optimized_hlo(lambda x: jax.lax.optimization_barrier(x * x) + 2).count(" fusion(") > 1
    ),
    "one_kernel": lambda: (
        " call(" in _optimized_hlo(lambda x: _call_as_kernel(lambda y: [jnp.exp(y)], x))
    ),
}


def _is_tracing() -> bool:
    current = get_opaque_trace_state()
    with jax.core.eval_context():
        return current != get_opaque_trace_state()


# The primitive behind `materialize`


def _materialize_on_cpu(value: Array) -> Array:
    return jax.lax.optimization_barrier(value) if _is_usable("barrier") else value


_materialize_p = Primitive("materialize")
_materialize_p.def_impl(lambda value: value)
_materialize_p.def_abstract_eval(lambda value: value)
ad.deflinear2(
    _materialize_p, lambda cotangent, _: [_materialize_p.bind(ad.instantiate_zeros(cotangent))]
)
batching.defvectorized(_materialize_p)
mlir.register_lowering(_materialize_p, lambda _, value: [value])
mlir.register_lowering(
    _materialize_p, mlir.lower_fun(_materialize_on_cpu, multiple_results=False), platform="cpu"
)


# The primitive behind `as_one_kernel`


def _call_as_kernel(function: _FlatFunction, *operands: Array) -> tuple[list[Array], Array]:
    """The results, and a value that marks the call for XLA."""

    @jax.jit
    def kernel(*operands: Array) -> tuple[list[Array], Array]:
        # XLA aborts on an operand that such a kernel does not read, so this reads them all.
        touched = sum(jnp.ravel(x)[0].astype(float) for x in operands)
        return function(*operands), jnp.asarray(touched)

    # The barrier keeps constants from being copied in, which would leave them unread.
    results, touched = kernel(*map(jax.lax.optimization_barrier, operands))
    mark = xla_metadata.set_xla_metadata(touched, xla_cpu_small_call="true", inlineable="false")
    return results, mark


def _kernel_plain(*operands: Array, function: _FlatFunction, **_: object) -> list[Array]:
    return function(*operands)


def _kernel_on_cpu(*operands: Array, function: _FlatFunction, **_: object) -> list[Array]:
    if _is_usable("one_kernel"):
        return _call_as_kernel(function, *operands)[0]
    return function(*operands)


def _with_replaced(
    function: _FlatFunction, operands: Sequence[Array], replaced: dict[int, Array]
) -> list[Array]:
    return function(*(replaced.get(i, x) for i, x in enumerate(operands)))


def _kernel_jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, function: _FlatFunction, **_: object
) -> tuple[list[Array], list[Array]]:
    nonzero = {i: x for i, x in enumerate(tangents) if not isinstance(x, ad.Zero)}
    of_perturbed = functools.partial(_with_replaced, function, primals)
    return jax.jvp(of_perturbed, ({i: primals[i] for i in nonzero},), (nonzero,))


def _kernel_batch(
    operands: Sequence[Array],
    axes: Sequence[int | None],
    *,
    function: _FlatFunction,
    in_turn: bool,
    **_: object,
) -> tuple[list[Array], list[int]]:
    batch = {i: jnp.moveaxis(operands[i], a, 0) for i, a in enumerate(axes) if a is not None}
    of_batched = functools.partial(_with_replaced, function, operands)
    if in_turn:
        results = as_one_kernel(lambda: jax.lax.map(of_batched, batch), in_turn)()
    else:
        results = jax.vmap(of_batched)(batch)
    return results, [0] * len(results)


_kernel_p = Primitive("one_kernel")
_kernel_p.multiple_results = True
_kernel_p.def_impl(_kernel_plain)
_kernel_p.def_abstract_eval(lambda *_, avals, **__: list(avals))
ad.primitive_jvps[_kernel_p] = _kernel_jvp
batching.primitive_batchers[_kernel_p] = _kernel_batch
mlir.register_lowering(_kernel_p, mlir.lower_fun(_kernel_plain, multiple_results=True))
mlir.register_lowering(
    _kernel_p, mlir.lower_fun(_kernel_on_cpu, multiple_results=True), platform="cpu"
)
