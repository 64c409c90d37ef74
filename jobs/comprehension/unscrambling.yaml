# Word unscrambling, with the scrambled word masked.
task: unscrambling
data:
  test: {benchmark: unscrambling}
comprehension: {strategies: [mask]}
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
methods: [zero-shot]
sampling: {temperature: 0, max_tokens: 24}
