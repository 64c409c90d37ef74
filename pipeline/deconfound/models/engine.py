"""The interface that every LLM engine implements."""

from dataclasses import dataclass
from typing import Protocol

from deconfound.errors import DeconfoundError, Incomplete
from deconfound.tasks.prompts import Prompt


@dataclass(frozen=True, slots=True)
class Request:
    prompt: Prompt
    token_ids: tuple[int, ...] | None
    """The prompt under the model's chat template, for engines that hold the weights: used as they are."""
    n: int
    max_tokens: int
    temperature: float
    """0 is greedy. Nothing but this and `top_p` shapes the distribution."""
    top_p: float
    seed: int
    stop: tuple[str, ...] = ()
    """Strings at which an engine may end a sample early. The caller cuts the text in any case."""


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    """Without the end-of-turn token, and with any thinking tags."""
    tokens: int
    cut_off: bool = False
    """It ran into `max_tokens`."""


@dataclass(frozen=True, slots=True)
class Response:
    completions: tuple[Completion, ...]
    """Exactly `n` independent samples."""
    prompt_tokens: int
    served_models: tuple[str, ...] = ()
    """The names under which an endpoint answered."""


class Engine(Protocol):
    """Built as `Engine(settings: ModelSettings)` on the event loop that will call it."""

    async def sample(self, request: Request) -> Response: ...

    async def close(self) -> None: ...


class Unanswerable(DeconfoundError):
    """This request can never work. Its row is final, and carries `flag`."""

    flag = "rejected"


class TooLong(Unanswerable):
    """Prompt and output do not fit the model's context."""

    flag = "too-long"


class Unavailable(Incomplete):
    """The model cannot be reached now. The row stays to do."""


class EngineDead(DeconfoundError):
    """The engine will serve nothing more. Its actor must restart."""
