instruction: Find the English word that has exactly the letters of the scrambled one.
fields: [question]
answer: text
allow_none: true
core: (?<=The word )\S+
examples:
  - question: The word rentlan is a scrambled version of the English word
    reasoning: The letters are a, e, l, n, n, r and t, which spell a kind of lamp.
    label: lantern
  - question: The word lezathun is a scrambled version of the English word
    reasoning: The letters are a, e, h, l, n, t, u and z, which spell a kind of nut.
    label: hazelnut
