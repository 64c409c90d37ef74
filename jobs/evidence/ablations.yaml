# Causal Prompting on ARTS Laptop beside its three ablations, with an aligned encoder.
task: absa
data:
  test: {benchmark: arts-laptop}
  train: {benchmark: arts-laptop}
  limit: 20
  train_limit: 56
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: int8, prefix_cache_tokens: 40000}
encoder:
  align: {epochs: 3, batch_size: 32}    # the paper: 50 and 128
methods: [causal, causal-untuned, causal-random, causal-unclustered]
sampling: {chains: 4, clusters: 2, answers: 3, max_tokens: 64}
