# MNLI with its three perturbations. `python -m studies.mnli` runs it on a sample that holds each of them.
task: nli
data:
  test: {benchmark: mnli}
  train: {benchmark: mnli}
  train_limit: 16
perturb: [add-sent, num-word, swap-ant]
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: int8, prefix_cache_tokens: 24000}
encoder: {align: false}
demonstrations: {at_least: 2}
sampling: {chains: 4, clusters: 2, answers: 3, max_tokens: 64}
