# The four methods on ARTS Laptop, at a size that one CPU core finishes in an hour or two.
task: absa
data:
  test: {benchmark: arts-laptop}
  train: {benchmark: arts-laptop}
  limit: 69
  train_limit: 8    # so few that prompts share their beginnings, which halves the time
model: {name: HuggingFaceTB/SmolLM2-1.7B-Instruct, dtype: int8, concurrency: 8, prefix_cache_tokens: 14000}
encoder: {align: false}
demonstrations: {at_least: 2}
sampling: {chains: 6, clusters: 3, answers: 3, calibrate: true, max_tokens: 80}
