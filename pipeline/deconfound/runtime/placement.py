"""How many actors a pool has and what each one holds, given the cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from deconfound.errors import InputError
from deconfound.models.settings import ENDPOINT_CONCURRENCY, ModelSettings

_CONCURRENCY = {"transformers": (48, 12), "vllm": (256, 64), "openai": (ENDPOINT_CONCURRENCY,) * 2}
"""Where an example takes one sample at a time, and where it takes many."""
_CPUS_PER_GPU_REPLICA = 4
_UNLIMITED = 1 << 20


@dataclass(frozen=True)
class Nodes:
    """So many nodes of one shape."""

    cpus: int
    gpus: int
    count: int = 1


@dataclass(frozen=True)
class Placement:
    replicas: tuple[int, int]
    cpus: int
    gpus: int
    concurrency: int
    """Examples that one actor works on at once."""


def survey() -> list[Nodes]:
    """The nodes that the cluster has, or under an autoscaler those that it may have."""
    import ray
    from ray._private.state import state

    config = state.get_cluster_config()
    if config and (groups := [group for group in config.node_group_configs if group.max_count]):
        return [
            Nodes(g.resources.get("CPU", 0), g.resources.get("GPU", 0), g.max_count % _UNLIMITED)
            for g in groups
        ]
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Nodes(int(resources.get("CPU", 0)), int(resources.get("GPU", 0))) for resources in alive]


def default_gpus(nodes: Sequence[Nodes]) -> int:
    return int(any(kind.gpus for kind in nodes))


def require_gpus(nodes: Sequence[Nodes], workers: int, key: str) -> None:
    """For training workers, which take one each."""
    if workers > (total := sum(kind.gpus * kind.count for kind in nodes)):
        raise InputError(f"{key}: {workers} workers need a GPU each, and the cluster has {total}. Lower it.")


def choose_engine(model: ModelSettings, gpus: int) -> str:
    if model.is_endpoint:
        return "openai"
    if model.engine != "auto":
        return model.engine
    return "vllm" if gpus and find_spec("vllm") else "transformers"


def place_model(
    model: ModelSettings, nodes: Sequence[Nodes], *, computes: bool, many_samples: bool
) -> Placement:
    """`computes` is whether the actor does tensor work, rather than only waiting for an endpoint."""
    on_cpu = model.is_endpoint or model.dtype == "int8"
    gpus = model.gpus if model.gpus is not None else 0 if on_cpu else default_gpus(nodes)
    concurrency = model.concurrency or _CONCURRENCY[choose_engine(model, gpus)][many_samples]
    return place(nodes, model.pool_size, gpus, concurrency, computes=computes)


def place(
    nodes: Sequence[Nodes], replicas: tuple[int, int], gpus: int, concurrency: int, *, computes: bool = True
) -> Placement:
    def room(cpus: int) -> int:
        return sum(
            kind.count
            * min(kind.cpus // cpus if cpus else _UNLIMITED, kind.gpus // gpus if gpus else _UNLIMITED)
            for kind in nodes
        )

    if room(0) < replicas[0]:
        total, most = sum(kind.gpus * kind.count for kind in nodes), max(kind.gpus for kind in nodes)
        raise InputError(
            f"The job needs {replicas[0] * gpus} GPUs ({replicas[0]} model.replicas, each with {gpus} "
            f"model.gpus on one node), and the cluster has {total}, at most {most} on a node. "
            "Lower those keys, or add GPUs."
        )
    # Each replica gets as many cores as leave room for the whole pool; with too few cores, they share.
    most = (_CPUS_PER_GPU_REPLICA if gpus else max(kind.cpus for kind in nodes)) if computes else 1
    wanted = max(replicas[0], min(replicas[1], room(1)))
    cpus = next((cpus for cpus in range(most, 0, -1) if room(cpus) >= wanted), 0)
    return Placement(replicas, cpus, gpus, concurrency)
