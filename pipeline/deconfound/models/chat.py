"""Prompts as the tokens that a local model expects."""

import jinja2
from transformers import AutoConfig, AutoTokenizer

from deconfound.models.settings import ModelSettings
from deconfound.tasks.prompts import Message, Prompt


class ChatTemplate:
    def __init__(self, settings: ModelSettings) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(settings.name, revision=settings.revision)
        config = AutoConfig.from_pretrained(settings.name, revision=settings.revision).get_text_config()
        limits = [settings.context, getattr(config, "max_position_embeddings", None)]
        self.context: int | None = min(filter(None, limits), default=None)

    def render(self, prompt: Prompt) -> str:
        if not self.tokenizer.chat_template:
            return "".join(m["content"] + ("\n" if m["role"] == "user" else "\n\n") for m in prompt)
        try:
            return self._apply(prompt)
        except jinja2.TemplateError:  # some templates refuse a system turn
            system, first, *rest = prompt
            merged: Message = {"role": "user", "content": f"{system['content']}\n\n{first['content']}"}
            return self._apply((merged, *rest))

    def encode(self, text: str) -> tuple[int, ...]:
        """A chat template writes its own start token, so the tokenizer adds one only without it."""
        plain = not self.tokenizer.chat_template
        return tuple(self.tokenizer.encode(text, add_special_tokens=plain, verbose=False))

    def _apply(self, prompt: Prompt) -> str:
        turns = [{"role": m["role"], "content": m["content"]} for m in prompt]
        return str(self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))
