# ARTS Laptop at a size that two CPU cores finish in about twenty minutes.
task: absa
data:
  test: {benchmark: arts-laptop}
  train: {benchmark: arts-laptop}
  limit: 22          # originals, each with all its variants
  train_limit: 96
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
encoder:
  align: {epochs: 3, batch_size: 32}    # the paper: 50 and 128
sampling:
  chains: 8          # the paper: 50
  clusters: 3        # the paper: 10
  answers: 5
  max_tokens: 96
