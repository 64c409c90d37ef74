"""What is the same on every engine: templates, length limits, stop strings, thinking and the cache."""

import asyncio
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

from deconfound.hashing import digest
from deconfound.models.cache import GenerationCache
from deconfound.models.engine import Completion, Engine, Request, Response, TooLong
from deconfound.models.settings import ModelSettings, SamplingSettings
from deconfound.tasks.prompts import Prompt
from deconfound.tasks.thinking import is_thinking, until_stop

if TYPE_CHECKING:
    from deconfound.models.chat import ChatTemplate

ENGINES = {
    "openai": "deconfound.models.openai_engine:OpenAIEngine",
    "transformers": "deconfound.models.local.engine:TransformersEngine",
    "vllm": "deconfound.models.vllm_engine:VLLMEngine",
}
_THINK = "<think>"


@dataclass(frozen=True, slots=True)
class Reply:
    response: Response
    reused: bool
    """Nothing was generated for it: it came from the cache, or from an equal request under way."""


class LLM:
    def __init__(
        self,
        engine: Engine,
        template: "ChatTemplate | None" = None,
        cache: GenerationCache | None = None,
    ) -> None:
        self._engine, self._template, self._cache = engine, template, cache
        limits = [getattr(part, "context", None) for part in (engine, template)]
        self._context: int | None = min(filter(None, limits), default=None)
        self._under_way: dict[str, asyncio.Task[Reply]] = {}
        self._thinks = False

    @classmethod
    def load(cls, engine: str, settings: ModelSettings, cache: GenerationCache | None) -> Self:
        """`engine` is a value of `ENGINES`."""
        if settings.is_endpoint:
            return cls(resolve_name(engine)(settings), cache=cache)
        from deconfound.models.chat import ChatTemplate

        return cls(resolve_name(engine)(settings), ChatTemplate(settings), cache)

    async def sample(
        self, prompt: Prompt, sampling: SamplingSettings, *, n: int, seed: int, stop: tuple[str, ...] = ()
    ) -> Reply:
        request = Request(
            prompt, None, n, sampling.max_tokens, sampling.temperature, sampling.top_p, seed, stop
        )
        key = digest(prompt, n, request.max_tokens, request.temperature, request.top_p, seed, stop)
        if key in self._under_way:
            return replace(await self._under_way[key], reused=True)
        self._under_way[key] = asyncio.create_task(self._reply(key, request))
        try:
            return await self._under_way[key]
        finally:
            del self._under_way[key]

    def flush(self) -> None:
        if self._cache:
            self._cache.flush()

    async def _reply(self, key: str, request: Request) -> Reply:
        opening = ""
        if self._template:
            text = self._template.render(request.prompt)
            opening = _THINK if text.rstrip().endswith(_THINK) else ""
            request = replace(
                request, token_ids=self._fitted(self._template.encode(text), request.max_tokens)
            )
        if self._cache and (stored := await asyncio.to_thread(self._cache.get, key)):
            return Reply(stored, reused=True)
        response = await self._generate(request, opening)
        if self._cache:
            await asyncio.to_thread(self._cache.put, key, response)
        return Reply(response, reused=False)

    def _fitted(self, token_ids: tuple[int, ...], max_tokens: int) -> tuple[int, ...]:
        if self._context and len(token_ids) + max_tokens > self._context:
            raise TooLong(
                f"The prompt's {len(token_ids)} tokens and sampling.max_tokens ({max_tokens}) "
                f"exceed the model's context of {self._context}."
            )
        return token_ids

    async def _generate(self, request: Request, opening: str) -> Response:
        """Engines stop blindly, so a model that thinks runs without stop strings and is cut afterwards."""
        stop = () if self._thinks or opening else request.stop
        response = await self._engine.sample(replace(request, stop=stop))
        if any(
            not c.cut_off and is_thinking(c.text) and any(s in c.text for s in stop)
            for c in response.completions
        ):
            self._thinks = True
            return await self._generate(request, opening)
        return replace(
            response, completions=tuple(_cut(c, opening, request.stop) for c in response.completions)
        )


def _cut(completion: Completion, opening: str, stop: tuple[str, ...]) -> Completion:
    whole = opening + completion.text
    text = until_stop(whole, stop)
    return Completion(
        text, completion.tokens, cut_off=(completion.cut_off and text == whole) or is_thinking(text)
    )
