"""Reads a chat completion, allowing for what compatible servers leave out or add."""

from itertools import accumulate, pairwise

from pydantic import BaseModel, Field

from deconfound.models.engine import Completion


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        """Thinking that the server split off goes back between its tags, as other engines return it."""
        if self.finish_reason == "content_filter":
            return ""
        content = self.message.content or ""
        answer = content if isinstance(content, str) else "".join(part.text for part in content)
        thinking = self.message.reasoning or self.message.reasoning_content
        if not thinking:
            return answer
        if answer.strip():
            return f"<think>{thinking}</think>{answer}"
        # A reasoning parser files all the output of a model that never opened a block under reasoning.
        return f"<think>{thinking}" if self.finish_reason == "length" else thinking


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Reply(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    usage: _Usage | None = None

    @property
    def finish_reasons(self) -> set[str | None]:
        return {choice.finish_reason for choice in self.choices}

    @property
    def prompt_tokens(self) -> int:
        return (self.usage or _Usage()).prompt_tokens or 0

    @property
    def completions(self) -> list[Completion]:
        texts = [choice.text for choice in self.choices]
        total = (self.usage or _Usage()).completion_tokens or 0
        counts = _apportion(total, [len(text) or 1 for text in texts])
        return [
            Completion(text, tokens, cut_off=choice.finish_reason == "length")
            for choice, text, tokens in zip(self.choices, texts, counts, strict=True)
        ]


def _apportion(total: int, weights: list[int]) -> list[int]:
    """Servers count tokens per response, not per choice. These shares are estimates with an exact sum."""
    whole = sum(weights)
    marks = (total * weight // whole for weight in accumulate(weights, initial=0))
    return [after - before for before, after in pairwise(marks)]
