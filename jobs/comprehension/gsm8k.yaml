# GSM8K, with a number or an operator masked. A masked problem has no answer, so the task allows None.
task:
  instruction: Solve the word problem.
  fields: [question]
  answer: number
  allow_none: true
data:
  test: {benchmark: gsm8k}
comprehension: {strategies: [mask]}
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
methods: [zero-shot]
sampling: {temperature: 0, max_tokens: 256}
