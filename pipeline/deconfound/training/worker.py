"""The Ray Train side of alignment: the trainer, and what each of its workers does."""

import math
import tempfile
import uuid
from functools import partial
from pathlib import Path

import psutil
import ray
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.util.queue import Queue

from deconfound.errors import DeconfoundError, Incomplete
from deconfound.training.plan import Plan, explain, is_full_disk
from deconfound.training.stored import commit, scratch

_RETRIES = 2
# Ray Train waits a minute for its workers each time, and an autoscaler may need several.
_PLACEMENT_RETRIES = 15
# With weights, optimizer and one more chunk, BERT-base then stays well inside 24 GiB.
MAX_HOLD_BYTES = 12 * 2**30


def fit(plan: Plan, news: Queue) -> DeconfoundError | None:
    """Train to the end. The error is returned, since Ray would bury a raised one in a traceback."""
    folder = scratch(plan.out)
    trainer = TorchTrainer(
        partial(_work, plan, news),
        scaling_config=scaling(plan.align.workers, plan.use_gpu),
        run_config=ray.train.RunConfig(
            name=f"attempt-{uuid.uuid4().hex}",
            storage_path=folder.path,
            storage_filesystem=folder.fs,
            failure_config=ray.train.FailureConfig(_RETRIES, controller_failure_limit=_PLACEMENT_RETRIES),
        ),
    )
    try:
        trainer.fit()
    except ray.train.WorkerGroupError as error:
        return explain(next(iter(error.worker_failures.values()), error), plan.out)
    except ray.train.ControllerError as error:
        if isinstance(error.controller_failure, WorkerGroupStartupTimeoutError):
            return Incomplete(
                f"The cluster had no room for {plan.align.workers} alignment workers with a "
                f"{'GPU' if plan.use_gpu else 'CPU'} each. Lower encoder.align.workers, or add nodes."
            )
        return explain(error.controller_failure, plan.out)
    return None


def scaling(workers: int, use_gpu: bool) -> ray.train.ScalingConfig:
    """A GPU each, or else a CPU each, which workers share when they outnumber the cluster's."""
    if use_gpu:
        return ray.train.ScalingConfig(num_workers=workers, use_gpu=True)
    sharing = math.ceil(workers / (ray.cluster_resources().get("CPU") or workers))
    return ray.train.ScalingConfig(num_workers=workers, resources_per_worker={"CPU": 100 // sharing / 100})


def _work(plan: Plan, news: Queue) -> None:
    try:
        _align(plan, news)
    except Exception as error:
        if isinstance(error, DeconfoundError) or is_full_disk(error):
            news.put(explain(error, plan.out))  # no retry would cure these, so the driver stops at once
        raise


def _align(plan: Plan, news: Queue) -> None:
    # Imported here so that the launcher and Train's controller, which import this module, skip transformers.
    from deconfound.models.encoder import Encoder
    from deconfound.training.loop import train

    context = ray.train.get_context()
    leads, neighbours = context.get_world_rank() == 0, context.get_local_world_size()
    here = ray.get_runtime_context().get_node_id()
    node = next(node["Resources"] for node in ray.nodes() if node["NodeID"] == here)
    torch.set_num_threads(max(1, int(node.get("CPU", 1) // neighbours)))  # Ray would give one thread

    device = get_device()
    settings = plan.encoder
    encoder = Encoder(
        settings.name, revision=settings.revision, max_tokens=settings.max_tokens, device=device
    )
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0]
    else:  # Ray's figure knows a container's limit, and psutil's knows what other programs use
        free = min(node["memory"], psutil.virtual_memory().available) // neighbours

    losses: list[float] = []
    for losses in train(
        encoder,
        plan.pairs,
        plan.align,
        seed=plan.seed,
        checkpoint_file=scratch(plan.out) / "checkpoint.pt",
        hold_bytes=min(int(free // 2), MAX_HOLD_BYTES),
    ):
        if leads:
            news.put(losses)
    if leads:
        with tempfile.TemporaryDirectory(prefix="deconfound-encoder-") as folder:
            encoder.save(Path(folder))
            commit(Path(folder), losses, plan.out)
