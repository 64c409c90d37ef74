# Two-digit multiplication, with an operand or the operator masked.
task: multiplication
data:
  test: {benchmark: multiplication}
comprehension: {strategies: [mask]}
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
methods: [zero-shot]
sampling: {temperature: 0, max_tokens: 32}
