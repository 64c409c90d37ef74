import pytest

from deconfound.errors import InputError
from deconfound.models.settings import ModelSettings
from deconfound.runtime import placement
from deconfound.runtime.placement import Nodes, choose_engine, place_model, require_gpus

LAPTOP = [Nodes(cpus=8, gpus=0)]
GPU_CLUSTER = [Nodes(cpus=0, gpus=0), Nodes(cpus=8, gpus=4, count=2)]


@pytest.mark.parametrize(
    ("nodes", "settings", "cpus", "gpus"),
    [
        (LAPTOP, {}, 8, 0),
        (LAPTOP, {"replicas": 3}, 2, 0),
        (LAPTOP, {"replicas": [1, 100]}, 1, 0),
        (LAPTOP, {"replicas": 9}, 0, 0),
        (GPU_CLUSTER, {}, 4, 1),
        (GPU_CLUSTER, {"replicas": [1, 8]}, 2, 1),
        (GPU_CLUSTER, {"gpus": 4, "replicas": 2}, 4, 4),
        (GPU_CLUSTER, {"engine": "openai"}, 8, 0),
    ],
)
def test_replicas_share_the_cluster(nodes, settings, cpus, gpus):
    placed = place_model(ModelSettings(name="m", **settings), nodes, computes=True, many_samples=True)
    assert (placed.cpus, placed.gpus) == (cpus, gpus)


def test_a_replica_cannot_span_nodes():
    with pytest.raises(InputError, match=r"needs 8 GPUs.*has 8, at most 4 on a node"):
        place_model(ModelSettings(name="m", gpus=8), GPU_CLUSTER, computes=True, many_samples=True)


@pytest.mark.parametrize(
    ("installed", "gpus", "engine"),
    [(True, 1, "vllm"), (True, 0, "transformers"), (False, 1, "transformers")],
)
def test_auto_picks_vllm_where_there_is_a_gpu_for_it(monkeypatch, installed, gpus, engine):
    monkeypatch.setattr(placement, "find_spec", lambda name: installed)
    assert choose_engine(ModelSettings(name="m"), gpus) == engine


def test_an_autoscaler_offers_the_gpus_that_it_has_not_started(monkeypatch):
    from ray._private.state import state
    from ray.core.generated.autoscaler_pb2 import ClusterConfig

    groups = [{"resources": {"CPU": 0}, "max_count": 1}, {"resources": {"CPU": 4, "GPU": 1}, "max_count": 8}]
    monkeypatch.setattr(state, "get_cluster_config", lambda: ClusterConfig(node_group_configs=groups))
    assert placement.survey() == [Nodes(0, 0, 1), Nodes(4, 1, 8)]


def test_more_training_workers_than_gpus_are_refused_at_once():
    require_gpus([Nodes(8, 1, 2)], 2, "key")
    with pytest.raises(InputError, match="3 workers need a GPU each, and the cluster has 2"):
        require_gpus([Nodes(8, 1, 2)], 3, "key")
