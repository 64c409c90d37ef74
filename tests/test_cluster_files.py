"""The files that describe real clusters. None of these tests asks a cloud or Kubernetes anything."""

import re
import shlex
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def config():
    """With Ray's defaults filled in, as `ray up` sees it."""
    from ray.autoscaler._private.util import prepare_config

    return prepare_config(yaml.safe_load((ROOT / "ray_cluster.yaml").read_text()))


@pytest.fixture(scope="module")
def kubernetes():
    return {part["kind"]: part for part in yaml.safe_load_all((ROOT / "cluster/rayjob.yaml").read_text())}


def test_ray_cluster_yaml_fits_rays_schema(config):
    from jsonschema import ValidationError
    from ray.autoscaler._private.util import validate_config

    validate_config(config)
    with pytest.raises(ValidationError):
        validate_config(config | {"max_wrokers": 1})


def test_the_head_has_no_gpu_and_workers_are_spot_gpus_that_scale_from_zero(config):
    head, worker = (config["available_node_types"][name] for name in (config["head_node_type"], "gpu"))
    assert "GPU" not in head["resources"]
    assert "InstanceMarketOptions" not in head["node_config"]
    assert worker["resources"]["GPU"] == 1
    assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert worker["min_workers"] == 0 < worker["max_workers"]


def test_the_dashboard_is_on_loopback_and_every_node_wants_a_token(config):
    head, worker = (shlex.split(config[f"{role}_start_ray_commands"][-1]) for role in ("head", "worker"))
    assert "--dashboard-host=127.0.0.1" in head
    assert "RAY_AUTH_MODE=token" in head
    assert "RAY_AUTH_MODE=token" in worker


def test_every_cluster_gets_the_ray_that_is_tested_and_one_vllm(config, kubernetes):
    installs = [" ".join(config[f"{role}_setup_commands"]) for role in ("head", "worker")]
    installs.append((ROOT / "cluster/Dockerfile").read_text())
    assert [re.findall(r"\bray==(\S+)", text) for text in installs] == [[version("ray")]] * 3
    assert kubernetes["RayJob"]["spec"]["rayClusterSpec"]["rayVersion"] == version("ray")
    assert len({re.search(r"vllm==(\S+)", text)[1] for text in installs}) == 1
    assert not any("ray-wheels" in text for text in installs)


def test_what_ray_up_copies_from_the_checkout_exists(config):
    sources = [source for source in config["file_mounts"].values() if not source.startswith("~")]
    assert "pyproject.toml" in sources
    assert [source for source in sources if not (ROOT / source).exists()] == []


def test_the_job_in_the_kubernetes_manifest_is_valid(kubernetes, tmp_path):
    from deconfound.job_file import load_job

    (tmp_path / "job.yaml").write_text(kubernetes["ConfigMap"]["data"]["job.yaml"])
    (workers,) = kubernetes["RayJob"]["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    assert load_job(tmp_path / "job.yaml", []).model.pool_size == (1, workers["maxReplicas"])
