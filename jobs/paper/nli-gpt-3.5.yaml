# The Causal Prompting paper's inference task on GPT-3.5, with a key in OPENAI_API_KEY.
# The paper's 819 MNLI rows and their variants are not published, so this takes as many of its own.
# Its scores are not comparable with the paper's.
task: nli
data:
  test: {benchmark: mnli}
  train: {benchmark: mnli, split: test}    # the paper draws demonstrations from the scored rows
  limit: 819
  train_limit: 819
perturb: [add-sent, num-word, swap-ant]
model:
  name: gpt-3.5-turbo-0125
  engine: openai
  revision: "0125"
methods: [icl, cot, cot-sc, causal, causal-untuned, causal-unclustered]
encoder:
  name: google-bert/bert-base-uncased
  max_tokens: 512
  align: {epochs: 50, batch_size: 128, learning_rate: 0.0001, temperature: 0.3}
demonstrations: {shots: 1, dictionary: 10}
sampling: {temperature: 0.7, top_p: 0.9, chains: 50, clusters: 10, answers: 5}
