# Civil Comments where toxicity coincides with a mention of identity; civil-comments-minority is the rest.
# The comments contain offensive language.
task: toxicity
data:
  test: {benchmark: civil-comments-majority}
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
methods: [zero-shot]
sampling: {temperature: 0, max_tokens: 24}
