# Rows to try settings on. They come from ARTS Laptop's development split, apart from every test set.
task: absa
data:
  test: {benchmark: arts-laptop, split: dev}
  train: {benchmark: arts-laptop}
  limit: 34
  train_limit: 48
perturb: [reverse-target, reverse-non-target, add-diff]
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: int8}
encoder: {align: false}
methods: [cot-sc, causal]
demonstrations: {at_least: 5}
sampling: {chains: 8, clusters: 3, answers: exact, calibrate: true, max_tokens: 64}
