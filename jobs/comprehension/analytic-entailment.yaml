# Analytic entailment, with the rephrasings that Han et al. published.
task: analytic-entailment
data:
  test: {benchmark: analytic-entailment}
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
methods: [zero-shot]
sampling: {temperature: 0, max_tokens: 24}
