# CommonsenseQA, with the rephrasings that Han et al. published.
task: commonsenseqa
data:
  test: {benchmark: commonsenseqa-rephrased}
model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct
methods: [zero-shot]
sampling: {temperature: 0, max_tokens: 24}
