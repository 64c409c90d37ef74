"""An engine in the test's own process, whose replies the test writes."""

import asyncio

from deconfound.models.engine import Completion, Response


class ScriptedEngine:
    """`reply(request, index)` gives a sample's text. Like a real engine, it stops blindly at stop strings."""

    def __init__(self, reply):
        self.reply, self.requests = reply, []

    async def sample(self, request):
        self.requests.append(request)
        await asyncio.sleep(0)
        return Response(tuple(self._completion(request, i) for i in range(request.n)), prompt_tokens=7)

    def _completion(self, request, index):
        text = self.reply(request, index)
        if isinstance(text, Completion):
            return text
        end = min((text.index(stop) + len(stop) for stop in request.stop if stop in text), default=len(text))
        return Completion(text[:end], len(text[:end].split()))
