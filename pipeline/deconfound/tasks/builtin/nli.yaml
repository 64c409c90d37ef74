instruction: >-
  Decide whether the premise makes the hypothesis true (entailment), makes it false (contradiction),
  or leaves it open (neutral).
fields: [premise, hypothesis]
labels: [entailment, neutral, contradiction]
examples:
  - premise: The ferry did not leave until the storm had passed.
    hypothesis: The ferry left after the storm.
    reasoning: Not leaving until the storm had passed means leaving after it, so the hypothesis must be true.
    label: entailment
  - premise: A woman is carrying a cello up the stairs.
    hypothesis: The woman is late for a concert.
    reasoning: The premise does not say why she carries the cello, so the hypothesis may or may not be true.
    label: neutral
  - premise: Every seat in the hall was taken.
    hypothesis: The hall was half empty.
    reasoning: A hall with every seat taken is full, so the hypothesis must be false.
    label: contradiction
