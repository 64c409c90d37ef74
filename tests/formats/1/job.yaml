data:
  test: test.jsonl
  train: train.jsonl
methods:
- cot
- causal-unclustered
model:
  base_url: http://model.invalid/v1
  name: m
  revision: '1'
perturb:
- distractor
sampling:
  calibrate: true
  chains: 2
task:
  fields:
  - text
  instruction: Is the number even?
  labels:
  - 'yes'
  - 'no'
