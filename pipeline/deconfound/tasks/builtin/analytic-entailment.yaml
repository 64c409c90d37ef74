instruction: Decide whether the second sentence must be true if the first is, by the meaning of the words alone.
fields: [input]
labels: [entailment, no-entailment]
examples:
  - input: Oskar owns a violin. So Oskar owns a musical instrument.
    reasoning: Every violin is a musical instrument, so the second sentence must be true.
    label: entailment
  - input: Petra lives near a lake. So Petra can swim.
    reasoning: One can live near a lake and never learn to swim, so the second sentence may be false.
    label: no-entailment
