# A few rows of Symmetric FEVER, without a training set. Sized for a laptop: raise the sizes for real figures.
task: fever
data:
  test: {benchmark: fever-symmetric-0.1}
  limit: 4           # originals, each with its three variants
perturb: [typos]
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
encoder:
  align: false
sampling: {chains: 6, clusters: 2, answers: 3, max_tokens: 64}
