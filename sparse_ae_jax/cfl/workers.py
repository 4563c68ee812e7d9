"""Running a function on every block, over all cores, devices and hosts.

Each device keeps its own blocks. A CPU device is driven by several host threads, because one
compiled program uses many cores badly. Blocks are small enough there for a step's temporaries to
stay in cache, and all have one shape, so a function compiles once however many there are.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sparse_ae_jax.runtime import devices as hardware
from sparse_ae_jax.runtime.compiling import compiled

_AXIS = "blocks"
_POINTERS_PER_CPU_BLOCK = 5 * 2**16
_POINTERS_PER_ACCELERATOR_BLOCK = 5 * 2**23
_TOKENS_PER_THREAD = 2**13


class Plan(NamedTuple):
    """How to divide a corpus: among `devices`, each driven by `threads` threads."""

    devices: tuple[Any, ...]
    threads: int

    @property
    def workers(self) -> int:
        return len(self.devices) * self.threads


def chosen_devices(devices: Sequence[Any] | None) -> tuple[Any, ...]:
    """The user's devices, checked; by default, all."""
    chosen = tuple(jax.devices() if devices is None else devices)
    if not chosen or not all(isinstance(device, jax.Device) for device in chosen):
        raise TypeError(f"devices must be one or more of jax.devices(), got {devices!r}")
    return chosen


def block_size(device: Any, max_length: int) -> int:
    """About how many tokens a block on this device should hold."""
    on_cpu = device.platform == "cpu"
    pointers = _POINTERS_PER_CPU_BLOCK if on_cpu else _POINTERS_PER_ACCELERATOR_BLOCK
    return 2 ** round(math.log2(pointers / max(max_length, 4)))


def plan(lengths: np.ndarray, chosen: tuple[Any, ...]) -> Plan:
    """Use as many of the devices and cores as documents of these `lengths` can keep busy."""
    hosts, tokens = len({device.process_index for device in chosen}), int(lengths.sum())
    most_blocks = round(tokens / lengths.max())
    if hosts == 1:
        chosen = chosen[:most_blocks]
    threads = 1
    if chosen[0].platform == "cpu":
        cores = hardware.cores()
        if hosts > 1:
            cores = int(multihost_utils.process_allgather(cores).min())
        busy = min(cores * hosts, tokens // _TOKENS_PER_THREAD, most_blocks)
        threads = max(1, busy // len(chosen))
    return Plan(chosen, threads)


class Workers:
    """This host's share of `count` blocks.

    Data *per block* is a list with one item for each of this host's blocks. *Shared* data is a tree
    of Python numbers and of arrays that `share` or `reduce` made. The functions given to `map` and
    `reduce` are compiled here. Every host must make the same calls.
    """

    def __init__(self, plan: Plan, count: int) -> None:
        self._mesh = Mesh(np.array(plan.devices), (_AXIS,))
        self._count, self._threads, self._each = count, plan.threads, count // plan.workers
        self._device_of = [d for d in self._mesh.local_devices for _ in range(plan.threads)]
        per_device = self._each * plan.threads
        self._numbers = [
            plan.devices.index(device) * per_device + block
            for device in self._mesh.local_devices
            for block in range(per_device)
        ]
        self._platform = plan.devices[0].platform
        self._executor = ThreadPoolExecutor(len(self._device_of))
        self._totals: list[Any] = [None] * len(self._device_of)

    def close(self) -> None:
        self._executor.shutdown()

    def place(self, make: Callable[[int], Any]) -> list[Any]:
        """Build each block's arrays from its number, and move them to its device."""
        return self._for_each_block(
            lambda worker, i: jax.device_put(make(self._numbers[i]), self._device_of[worker])
        )

    def share(self, tree: Any) -> Any:
        """Copy host arrays to every device."""
        if self._mesh.size == 1:
            return jax.device_put(tree, self._device_of[0])
        everywhere = NamedSharding(self._mesh, PartitionSpec())
        return jax.tree.map(
            lambda x: jax.make_array_from_process_local_data(everywhere, np.asarray(x)), tree
        )

    def spread(self, shared: Any) -> list[Any]:
        """Shared data as data per block, without copying."""
        copies = [shared]
        if self._mesh.size > 1:
            copies = [_on_device(shared, device) for device in self._mesh.local_devices]
        return [copy for copy in copies for _ in range(self._threads * self._each)]

    def map(
        self, function: Callable, *per_block: Sequence[Any], overwrite: tuple[int, ...] = ()
    ) -> list[Any]:
        """`function(*items)` for each block. It may reuse the arguments numbered in `overwrite`."""
        run = self._compiled(function, overwrite)
        return self._for_each_block(lambda _, i: run(*(data[i] for data in per_block)))

    def reduce(
        self,
        function: Callable,
        *per_block: Sequence[Any],
        like: jax.ShapeDtypeStruct,
        then: Callable,
        arguments: tuple,
        overwrite: tuple[int, ...] = (),
    ) -> tuple[Any, list[Any]]:
        """Sum over all blocks of all hosts, and finish the sum on every device.

        Args:
            function: `function(total, *items)` returns the total with the block's part added, and
                an item.
            per_block: The lists that `items` come from.
            like: The shape and type of the total, a vector.
            then: `then(total, *arguments)` is compiled together with the last additions.
            arguments: Shared data.
            overwrite: Which of the arguments of `function`, besides the total, it may reuse.

        Returns:
            What `then` returns, as shared data, and the blocks' items.
        """
        run, totals = self._compiled(function, (0, *overwrite)), self._totals

        def add(worker: int, i: int) -> Any:
            if i % self._each == 0:
                self._clear_total(worker, like)
            totals[worker], item = run(totals[worker], *(data[i] for data in per_block))
            return item

        items = self._for_each_block(add)
        parts = [self._joined(totals[thread :: self._threads]) for thread in range(self._threads)]
        return self._settled(_finish(self._mesh, then, parts, arguments)), items

    def collect(self, per_block: Iterable[Any]) -> np.ndarray:
        """One array for each block, stacked on the host over all blocks of all hosts."""
        local = np.stack([np.asarray(item) for item in per_block])
        if not self._mesh.is_multi_process:
            return local
        whole = np.zeros((self._count, *local.shape[1:]), local.dtype)
        whole[self._numbers] = local
        # As bytes, float64 crosses between hosts whatever JAX's precision is.
        everyone = multihost_utils.process_allgather(whole.view(np.uint8))
        return everyone.max(axis=0).view(local.dtype)

    def any(self, flag: bool) -> bool:
        """Whether `flag` is true on some host."""
        return (
            bool(multihost_utils.process_allgather(flag).any())
            if self._mesh.is_multi_process
            else flag
        )

    def _compiled(self, function: Callable, overwrite: tuple[int, ...]) -> Callable:
        one_core = len(self._device_of) > 1
        return compiled(
            function, self._platform, one_core, donate_argnums=overwrite, keep_unused=True
        )

    def _joined(self, vectors: list[jax.Array]) -> jax.Array:
        """One vector from each of this host's devices, as part of one array over the mesh."""
        if self._mesh.size == 1:
            return vectors[0]
        split = NamedSharding(self._mesh, PartitionSpec(_AXIS))
        shape = (self._mesh.size * len(vectors[0]),)
        return jax.make_array_from_single_device_arrays(shape, split, vectors)

    def _settled(self, arrays: Any) -> Any:
        """A CPU's threads wait for their work. An accelerator's run ahead, to keep it busy."""
        return jax.block_until_ready(arrays) if self._platform == "cpu" else arrays

    def _clear_total(self, worker: int, like: jax.ShapeDtypeStruct) -> None:
        """Reuse the last total's memory if it fits: fresh pages cost more than the sum itself."""
        total, self._totals[worker] = self._totals[worker], None
        if total is None or (total.shape, total.dtype) != (like.shape, like.dtype):
            del total
            total = jax.device_put(np.empty(like.shape, like.dtype), self._device_of[worker])
        self._totals[worker] = self._compiled(jax.numpy.zeros_like, (0,))(total)

    def _for_each_block(self, task: Callable[[int, int], Any]) -> list[Any]:
        wide = jax.dtypes.canonicalize_dtype(np.float64) == np.float64

        def work(worker: int) -> list[Any]:
            with jax.enable_x64(wide):  # The setting belongs to the calling thread.
                blocks = range(worker * self._each, (worker + 1) * self._each)
                return self._settled([task(worker, i) for i in blocks])

        others = self._executor.map(work, range(1, len(self._device_of)))
        return [item for items in (work(0), *others) for item in items]


def to_host(shared: jax.Array) -> np.ndarray:
    """This host's copy of a shared array."""
    return np.asarray(shared.addressable_data(0))


def _on_device(shared: Any, device: Any) -> Any:
    def copy(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        return next(shard.data for shard in leaf.addressable_shards if shard.device == device)

    return jax.tree.map(copy, shared)


@jax.jit(static_argnums=(0, 1))
def _finish(mesh: Mesh, then: Callable, parts: list[jax.Array], arguments: tuple) -> Any:
    def on_each_device(parts: list[jax.Array], arguments: tuple) -> Any:
        total = sum(parts[1:], parts[0])
        return then(lax.psum(total, _AXIS) if mesh.size > 1 else total, *arguments)

    if mesh.size == 1:
        return on_each_device(parts, arguments)
    split, whole = PartitionSpec(_AXIS), PartitionSpec()
    return jax.shard_map(
        on_each_device, mesh=mesh, in_specs=(split, whole), out_specs=whole, check_vma=False
    )(parts, arguments)
