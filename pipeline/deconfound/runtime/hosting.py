"""Fitting a job's models to the cluster: their precision, their engine, and the actors that hold them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec

from deconfound.errors import InputError
from deconfound.hashing import digest
from deconfound.models.cache_compaction import compact
from deconfound.models.llm import ENGINES
from deconfound.models.settings import EncoderSettings
from deconfound.runtime import determinants
from deconfound.runtime.placement import Placement, choose_engine, default_gpus, place, place_model
from deconfound.runtime.plan import Plan
from deconfound.runtime.recipes import LLMRecipe
from deconfound.runtime.runner import Runner, Todo
from deconfound.runtime.stage import Stage, Worker, Workload
from deconfound.store.location import Location

_TEXTS_PER_ENCODER = 64


@dataclass(frozen=True)
class Hosting:
    plan: Plan
    runner: Runner
    out: Location
    cache: Location | None

    def settle_precision(self) -> None:
        if self.plan.dtype is None and self.plan.model:
            self.plan.dtype = self.plan.model.dtype if self._placement().gpus else "float32"

    def run_on_llm(
        self,
        stage: Stage,
        workload: Workload,
        todo: Todo,
        *,
        encodes: bool = False,
        many_samples: bool = False,
    ) -> None:
        """Run a stage whose worker still lacks its `llm`, which depends on the cluster."""
        placement = self._placement(encodes=encodes, many_samples=many_samples)
        llm = self._llm(placement)
        load: Callable[..., Worker] = stage.load
        self.runner.run(replace(stage, load=partial(load, llm=llm)), workload, todo, placement)
        if llm.cache:
            with suppress(OSError):  # only tidying, and it loses nothing
                compact(llm.cache)

    def run_on_encoder(self, stage: Stage, workload: Workload, todo: Todo) -> None:
        placement = place(self.runner.nodes, (1, 1), self.encoder_gpus, _TEXTS_PER_ENCODER)
        self.runner.run(stage, workload, todo, placement)

    @property
    def encoder_gpus(self) -> int:
        return 0 if self.plan.job.model.gpus == 0 else default_gpus(self.runner.nodes)

    @property
    def encoder_settings(self) -> EncoderSettings:
        return self.plan.job.encoder.model_copy(update={"revision": self.plan.encoder.revision})

    def _placement(self, *, encodes: bool = False, many_samples: bool = False) -> Placement:
        model = self.plan.job.model
        if model.engine == "vllm" and not find_spec("vllm"):
            raise InputError(
                'model.engine: vLLM is not installed. Install the "vllm" extra, or use transformers.'
            )
        return place_model(
            model, self.runner.nodes, computes=encodes or not model.is_endpoint, many_samples=many_samples
        )

    def _llm(self, placement: Placement) -> LLMRecipe:
        model, checkpoint = self.plan.job.model, self.plan.model
        settled = {"revision": checkpoint.revision, "dtype": self.plan.dtype} if checkpoint else {}
        settings = model.model_copy(update={"gpus": placement.gpus, **settled})
        # An endpoint without a revision may be another model tomorrow, so its replies stay with this run.
        home = self.cache if checkpoint or model.revision else self.cache and self.out
        cache = home / "generations" / digest(determinants.of_model(self.plan)) if home else None
        return LLMRecipe(ENGINES[choose_engine(model, placement.gpus)], settings, cache, checkpoint)
