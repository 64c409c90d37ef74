# ADCE of each method on analytic entailment. Voting needs a temperature above 0, so there is a noise floor.
task: analytic-entailment
data:
  test: {benchmark: analytic-entailment}
  limit: 50
model: {name: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: int8}
encoder: {align: false}
sampling: {chains: 4, clusters: 2, answers: 3, shared_chains: true, max_tokens: 64}
