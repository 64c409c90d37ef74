instruction: Work out the product.
fields: [question]
answer: number
allow_none: true
examples:
  - question: What is 104 times 3?
    reasoning: 100 * 3 = 300 and 4 * 3 = 12, and 300 + 12 = 312.
    label: 312
  - question: What is 7 times 120?
    reasoning: 7 * 12 = 84, and 84 * 10 = 840.
    label: 840
