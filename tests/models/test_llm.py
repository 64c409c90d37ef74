import asyncio

import pytest
from transformers import AutoConfig, AutoTokenizer

from deconfound.models.cache import GenerationCache
from deconfound.models.chat import ChatTemplate
from deconfound.models.engine import Completion, TooLong
from deconfound.models.llm import LLM
from deconfound.models.settings import ModelSettings, SamplingSettings
from deconfound.store.location import Location
from deconfound.tasks.builtin import builtin_task
from deconfound.tasks.extraction import extract
from deconfound.tasks.prompts import chat
from tests.scripted_engine import ScriptedEngine

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = chat("Be brief.", [("One?", "Yes.")], "Two?")
TURNS = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}"


def ask(llm, *, n=1, seed=0, stop=(), **sampling):
    reply = asyncio.run(llm.sample(PROMPT, SamplingSettings(**sampling), n=n, seed=seed, stop=stop))
    return reply.response.completions


@pytest.fixture
def template(tmp_path):
    def make(text, **settings):
        tokenizer = AutoTokenizer.from_pretrained(REAL, bos_token="<|endoftext|>", add_bos_token=True)
        tokenizer.chat_template = text
        tokenizer.save_pretrained(tmp_path)
        AutoConfig.from_pretrained(REAL).save_pretrained(tmp_path)
        return ChatTemplate(ModelSettings(name=str(tmp_path), **settings))

    return make


def test_a_stop_string_ends_the_text():
    (completion,) = ask(LLM(lambda: ScriptedEngine(lambda *_: "negative\n\nReview: next")), stop=("\n\n",))
    assert completion.text == "negative"


def test_a_stop_string_inside_thinking_does_not_end_the_sample():
    engine = ScriptedEngine(lambda *_: "<think>It seems positive.\n\nOr not.</think>negative\n\npositive")
    llm = LLM(lambda: engine)
    (completion,) = ask(llm, stop=("\n\n",))
    assert extract(builtin_task("absa"), completion.text, cut_off=completion.cut_off) == "negative"
    ask(llm, seed=1, stop=("\n\n",))
    assert [request.stop for request in engine.requests] == [("\n\n",), (), ()]


def test_an_unclosed_thinking_block_is_cut_off_and_has_no_answer():
    (completion,) = ask(LLM(lambda: ScriptedEngine(lambda *_: "<think>The answer is positive, or")))
    assert completion.cut_off
    assert extract(builtin_task("absa"), completion.text, cut_off=True) is None


def test_thinking_that_the_template_opened_is_thinking(template):
    engine = ScriptedEngine(lambda *_: Completion("The answer is positive.\n\nOr", 9, cut_off=True))
    (completion,) = ask(LLM(lambda: engine, template(TURNS + "<think>\n")), stop=("\n\n",))
    assert engine.requests[0].stop == ()
    assert extract(builtin_task("absa"), completion.text, cut_off=completion.cut_off) is None


@pytest.mark.parametrize("text", ["{{ bos_token }}" + TURNS, None])
def test_a_prompt_has_exactly_one_start_token(template, text):
    engine = ScriptedEngine(lambda *_: "Yes.")
    ask(LLM(lambda: engine, template(text)))
    assert engine.requests[0].token_ids[0] == 0
    assert engine.requests[0].token_ids.count(0) == 1


def test_a_template_without_a_system_turn_still_gets_the_instruction(template):
    refusing = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + TURNS
    assert template(refusing).render(PROMPT) == "[user] Be brief.\n\nOne?\n[assistant] Yes.\n[user] Two?\n"


def test_a_prompt_is_never_cut_to_fit(template):
    engine, short = ScriptedEngine(lambda *_: "Yes."), template(TURNS, context=40)
    whole = short.encode(short.render(PROMPT))
    ask(LLM(lambda: engine, short), max_tokens=40 - len(whole))
    with pytest.raises(TooLong, match="context of 40"):
        ask(LLM(lambda: engine, short), max_tokens=41 - len(whole))
    assert [request.token_ids for request in engine.requests] == [whole]


def test_cached_samples_stay_distinct(tmp_path):
    first = LLM(
        lambda: ScriptedEngine(lambda _, i: f"sample {i}"), generations=GenerationCache(Location.of(tmp_path))
    )
    samples = ask(first, n=8)
    first.flush()
    other = ScriptedEngine(lambda *_: "another")
    second = LLM(lambda: other, generations=GenerationCache(Location.of(tmp_path)))
    assert ask(second, n=8) == samples
    assert len(set(samples)) == 8
    assert not other.requests


@pytest.mark.parametrize(
    "change", [{"n": 2}, {"seed": 1}, {"temperature": 0}, {"top_p": 1}, {"max_tokens": 9}]
)
def test_the_cache_tells_requests_apart(tmp_path, change):
    engine = ScriptedEngine(lambda *_: "Yes.")
    llm = LLM(lambda: engine, generations=GenerationCache(Location.of(tmp_path)))
    ask(llm)
    ask(llm, **change)
    assert len(engine.requests) == 2


def test_requests_that_arrive_together_reach_the_engine_in_the_order_of_their_prompts():
    engine = ScriptedEngine(lambda *_: "Yes.")
    llm, questions = LLM(lambda: engine), ["b 2", "a 1", "b 1", "a 2"]

    async def together():
        await asyncio.gather(
            *(llm.sample(chat("", [], q), SamplingSettings(), n=1, seed=0) for q in questions)
        )

    asyncio.run(together())
    assert [request.prompt[-1]["content"] for request in engine.requests] == sorted(questions)


def test_labels_are_scored_from_where_their_tokens_part_and_a_cached_score_starts_no_engine(
    template, tmp_path
):
    class Scorer(ScriptedEngine):
        async def score(self, request):
            self.requests.append(request)
            return request.response([-1.5, -0.25])

        async def close(self): ...

    engine, turns, folder = Scorer(None), template(TURNS + "<think>\n"), Location.of(tmp_path / "cache")
    first = LLM(lambda: engine, turns, GenerationCache(folder))
    reply = asyncio.run(first.score(PROMPT, "It is", [" very good", " very bad indeed"]))
    first.flush()
    (request,) = engine.requests
    assert turns.tokenizer.decode(request.token_ids).endswith("</think>\n\nIt is very")
    assert [turns.tokenizer.decode(tokens) for tokens in request.continuations] == [" good", " bad indeed"]

    second = LLM(lambda: pytest.fail("the engine was started"), turns, GenerationCache(folder))
    assert (
        asyncio.run(second.score(PROMPT, "It is", [" very good", " very bad indeed"])).response
        == reply.response
    )


def test_an_engine_that_cannot_start_is_tried_once():
    def start():
        starts.append(1)
        raise MemoryError

    starts, llm = [], LLM(start)
    for seed in range(2):
        with pytest.raises(MemoryError):
            ask(llm, seed=seed)
    assert starts == [1]
