"""A job with its data read and its models identified: all that can be known before Ray starts."""

import hashlib
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Self

from deconfound.data.loading import Data, load_data
from deconfound.hashing import digest
from deconfound.job import Job
from deconfound.methods.library import has_choice
from deconfound.methods.table import METHODS
from deconfound.models.identity import Checkpoint, find_checkpoint, model_identity
from deconfound.perturb.arms.settings import REPHRASE
from deconfound.runtime.arms import Arms, rule_arms
from deconfound.runtime.variants import Variants, rule_variants
from deconfound.store.baseline import Baseline
from deconfound.store.manifest import Determinants, Manifest, ModelRecord, PerturbationCount
from deconfound.store.redaction import redact
from deconfound.store.schemas import CALIBRATED
from deconfound.tasks.example import Example, is_arm
from deconfound.tasks.prompts import templates

_REPHRASER = "comprehension.model"
_READ_BY_ALL = ("seed", "sampling.temperature", "sampling.top_p", "sampling.max_tokens", "model.context")


@dataclass
class Plan:
    job: Job
    previous: Manifest | None = None
    """The run that this continues. What its job left open, such as a hub commit, stays as it was settled."""
    dtype: str | None = field(init=False)
    """None until the cluster's hardware settles it."""

    def __post_init__(self) -> None:
        self.data: Data = load_data(self.job.task, self.job.data, self.job.seed)
        self.baseline = Baseline.open(self.job.baseline) if self.job.baseline else None
        model = self.job.model
        settled = (
            self.previous.model.dtype if self.previous and self.previous.model.name == model.name else None
        )
        self.dtype = model.dtype if model.dtype != "auto" or model.is_endpoint else settled

    @cached_property
    def variants(self) -> Variants:
        return rule_variants(self.job, self.data)

    @cached_property
    def arms(self) -> Arms:
        return rule_arms(self.job, self.data.test)

    @cached_property
    def test(self) -> list[Example]:
        """The data's originals and adversarial variants."""
        return [example for example in self.data.test if not is_arm(example.variant)]

    @cached_property
    def rephraser(self) -> Self:
        """This plan with the model that writes rephrasings in place of the one under test."""
        if not (model := self.job.comprehension.model):
            return self
        other = copy(self)
        other.job, other.previous = self.job.model_copy(update={"model": model}), None
        other.dtype = None if model.dtype == "auto" and not model.is_endpoint else model.dtype
        other.model = None if model.is_endpoint else find_checkpoint(model.name, model.revision, _REPHRASER)
        return other

    @property
    def counts(self) -> list[PerturbationCount]:
        """They grow as the stages that rewrite add their variants."""
        return [*self.variants.counts.values(), *self.arms.counts.values()]

    @property
    def warnings(self) -> list[str]:
        held = {example.variant for example in self.data.test}
        return self.data.warnings + [
            f'The data already has "{name}" variants. Those that perturb adds are scored together with them.'
            for name in self.job.perturb
            if name in held
        ]

    @cached_property
    def candidates(self) -> list[Example]:
        """What demonstrations are made from."""
        return self.data.train if self.job.data.train else self.job.task.worked_examples()

    @cached_property
    def model(self) -> Checkpoint | None:
        model = self.job.model
        if model.is_endpoint:
            return None
        pinned = _revision(self.previous.model if self.previous else None, model.name)
        return find_checkpoint(model.name, model.revision or pinned, "model")

    @cached_property
    def encoder(self) -> Checkpoint:
        encoder = self.job.encoder
        pinned = _revision(self.previous.encoder if self.previous else None, encoder.name)
        return find_checkpoint(encoder.name, encoder.revision or pinned, "encoder")

    def uses_encoder(self, methods: Iterable[str]) -> bool:
        searches = has_choice(self.job.task, self.job.demonstrations, self.candidates)
        return any(METHODS[name].clusters or (METHODS[name].few_shot and searches) for name in methods)

    def validate(self) -> None:
        """Raise now whatever the job's models and its `comprehension` section would raise later."""
        _ = self.arms, self.rephraser, self.records()

    def records(self) -> tuple[ModelRecord, ModelRecord | None]:
        """The model and the encoder, for the manifest."""
        revision = self.model.revision if self.model else self.job.model.revision
        model = ModelRecord(
            name=self.job.model.name, revision=revision, dtype=self.dtype if self.model else None
        )
        if not self.uses_encoder(self.job.methods):
            return model, self.previous.encoder if self.previous else None
        return model, ModelRecord(name=self.job.encoder.name, revision=self.encoder.revision)

    @property
    def model_identity(self) -> dict[str, Any]:
        identity: dict[str, Any] = redact(model_identity(self.job.model, self.model, self.dtype))
        return identity

    @property
    def generation(self) -> Determinants:
        """What decides any text that the LLM writes for this task."""
        borrowed = {"baseline": _fingerprint(self.baseline.fingerprint)} if self.baseline else {}
        return (
            self.prompts | self.model_identity | borrowed | {key: self._setting(key) for key in _READ_BY_ALL}
        )

    @property
    def prompts(self) -> Determinants:
        task = self.job.task
        return {
            "task (or this version's prompts)": _fingerprint(
                task.model_dump(exclude={"core"}), templates(task)
            )
        }

    def determinants(self, name: str) -> Determinants:
        name = name.removesuffix(CALIBRATED)
        method = METHODS[name]
        found = self.generation | self._test_data
        if method.few_shot:
            found |= self._train_data | {
                k: self._setting(k) for k in ("demonstrations.shots", "demonstrations.at_least")
            }
        if self.uses_encoder([name]):
            found |= self.encoder_identity
        return found | {key: self._setting(key) for key in method.keys(self.job.sampling)}

    @property
    def encoder_identity(self) -> Determinants:
        files = {"fingerprint": self.encoder.fingerprint}
        return {"encoder.name (its files)": files, "encoder.max_tokens": self.job.encoder.max_tokens}

    @cached_property
    def _test_data(self) -> Determinants:
        settings, rephrasing = self.job.comprehension, list[object]()
        if REPHRASE in settings.strategies:
            rephrasing = [settings.field, settings.attempts, settings.pairs]
            if settings.model:  # without its precision, which the cluster's hardware may settle
                rephrasing.append(redact(model_identity(settings.model, self.rephraser.model, None)))
        return {
            "data.test (its rows, or data.limit)": _fingerprint(content_digest(self.data.test)),
            "perturb": _fingerprint(self.job.perturb, content_digest(self.variants.made())),
            "comprehension": _fingerprint(
                sorted(settings.strategies), content_digest(self.arms.made()), rephrasing
            ),
        }

    @cached_property
    def _train_data(self) -> Determinants:
        return {"data.train (its rows, or data.train_limit)": _fingerprint(content_digest(self.candidates))}

    def _setting(self, key: str) -> Any:
        value = reduce(getattr, key.split("."), self.job)
        return value.model_dump(exclude={"workers"}) if hasattr(value, "model_dump") else value


def content_digest(examples: Iterable[Example]) -> str:
    running = hashlib.blake2b(digest_size=16)
    for e in examples:
        row = (e.id, e.fields, e.label, e.aliases, e.variant, e.source_id, e.group, e.reasoning)
        running.update(digest(row).encode())
    return running.hexdigest()


def _fingerprint(*parts: object) -> dict[str, str]:
    return {"fingerprint": digest(*parts)}


def _revision(record: ModelRecord | None, name: str) -> str | None:
    return record.revision if record and record.name == name else None
