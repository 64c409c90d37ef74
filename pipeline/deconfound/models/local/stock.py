"""The fallback for any architecture: transformers' own `generate`, one request at a time."""

from typing import Any

import torch
from transformers import GenerationConfig, StoppingCriteriaList

from deconfound.models.engine import Completion, Request, Response, Scoring
from deconfound.models.local.batcher import Finished, Waiting
from deconfound.models.local.tree import Vocabulary


class StockScheduler:
    def __init__(self, model: Any, vocabulary: Vocabulary) -> None:
        self._model, self._vocabulary = model, vocabulary
        model.generation_config = GenerationConfig(pad_token_id=0)  # drops its own top-k and penalties

    @torch.inference_mode()
    def step(self, waiting: Waiting) -> Finished:
        request = waiting.popleft()
        if isinstance(request, Scoring):
            scores = (self._score(request.token_ids, tokens) for tokens in request.continuations)
            return [(request, request.response(scores))]
        return [(request, self._sample(request))]

    def _score(self, prompt: tuple[int, ...], continuation: tuple[int, ...]) -> float:
        tokens = torch.tensor([prompt + continuation[:-1]], device=self._model.device)
        logits = self._model(tokens).logits[0, -len(continuation) :].float()
        return float(logits.log_softmax(-1)[range(len(continuation)), list(continuation)].sum())

    def _sample(self, request: Request) -> Response:
        prompts = torch.tensor([request.token_ids] * request.n, device=self._model.device)
        finished: dict[int, Completion] = {}

        def is_finished(sequences: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
            for sample, tokens in enumerate(sequences[:, prompts.shape[1] :].tolist()):
                if sample not in finished and (completion := self._vocabulary.completion(tokens, request)):
                    finished[sample] = completion
            return torch.tensor([sample in finished for sample in range(request.n)], device=sequences.device)

        sampling = {"do_sample": True, "temperature": request.temperature, "top_p": request.top_p, "top_k": 0}
        torch.manual_seed(request.seed)
        self._model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            max_new_tokens=request.max_tokens,
            stopping_criteria=StoppingCriteriaList([is_finished]),
            **(sampling if request.temperature else {"do_sample": False}),
        )
        return Response(tuple(finished[sample] for sample in range(request.n)), request.length)
