# The Causal Prompting paper's aspect sentiment task on Llama-2-7b-chat, on a GPU.
# ARTS Laptop has the paper's 638 originals and 1,239 variants.
task: absa
data:
  test: {benchmark: arts-laptop}
  train: {benchmark: arts-laptop, split: test}    # the paper draws demonstrations from the scored rows
model:
  name: meta-llama/Llama-2-7b-chat-hf    # gated: accept its terms, and set HF_TOKEN
methods: [icl, cot, cot-sc, causal, causal-untuned, causal-unclustered]
encoder:
  name: google-bert/bert-base-uncased
  max_tokens: 512
  align: {epochs: 50, batch_size: 128, learning_rate: 0.0001, temperature: 0.3}
demonstrations: {shots: 1, dictionary: 10}
sampling: {temperature: 0.7, top_p: 0.9, chains: 50, clusters: 10, answers: 5}
