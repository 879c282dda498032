"""One run over several hosts: joining them, and what lies on which device."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from gunet_jax.errors import InputError

BY_HOST, BY_DEVICE = PartitionSpec("host"), PartitionSpec(("host", "device"))


def join_hosts(coordinator: str, count: int, index: int) -> None:
    """Call it on every host before any other use of JAX. `coordinator` is host 0's "NAME:PORT"."""
    if ":" not in coordinator or not 0 <= index < count:
        raise InputError(
            "several hosts need --coordinator=NAME:PORT, and a --host_index below --host_count"
        )
    jax.distributed.initialize(
        coordinator,
        count,
        index,
        # By default it would listen on every interface, and ask cloud services who the hosts are.
        coordinator_bind_address=coordinator,
        cluster_detection_method="deactivate",
    )


def is_first_host() -> bool:
    return jax.process_index() == 0


def on_any_host(*facts: bool) -> list[bool]:
    """Tells whether each fact holds on any host. Every host must ask at the same step."""
    if jax.process_count() == 1:
        return list(facts)
    return multihost_utils.process_allgather(np.array(facts)).any(axis=0).tolist()


def mesh() -> Mesh:
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    return Mesh(np.reshape(np.array(devices), (jax.process_count(), -1)), ("host", "device"))


def replicated() -> NamedSharding:
    """Returns the sharding that puts a copy on every device."""
    return NamedSharding(mesh(), PartitionSpec())


def share_count(config: ConfigDict) -> int:
    """How many pools a batch is drawn from, in equal parts."""
    shares = config.shares or jax.process_count()
    if shares % jax.process_count() or config.batch_size % shares:
        raise InputError(
            f"{shares} shares must divide batch_size {config.batch_size}, and divide among"
            f" {jax.process_count()} hosts"
        )
    return shares


def own_shares(config: ConfigDict) -> range:
    each = share_count(config) // jax.process_count()
    return range(each * jax.process_index(), each * (jax.process_index() + 1))


def place_pools(pools: Sequence[Any]) -> Any:
    """Stacks this host's pools with the other hosts', without sending them anywhere."""

    def place(*parts: np.ndarray) -> jax.Array:
        own = np.stack(parts) if len(parts) > 1 else np.asarray(parts[0])[None]
        return jax.make_array_from_process_local_data(NamedSharding(mesh(), BY_HOST), own)

    return jax.tree.map(place, *pools)
