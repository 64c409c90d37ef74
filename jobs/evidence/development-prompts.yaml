# The development rows with few demonstrations, as in the reported runs: for trying prompts.
task: absa
data:
  test: {benchmark: arts-laptop, split: dev}
  train: {benchmark: arts-laptop}
  limit: 34
  train_limit: 8
perturb: [reverse-target, reverse-non-target, add-diff]
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: int8, prefix_cache_tokens: 24000}
encoder: {align: false}
methods: [cot-sc, causal]
demonstrations: {at_least: 2}
sampling: {chains: 6, clusters: 3, answers: 3, calibrate: true, max_tokens: 64}
