instruction: Answer the question from the passages, in as few words as possible. It may take several passages.
fields: [passages, question]
answer: text
examples:
  - passages: |-
      Salt Road: Salt Road is a film directed by Ines Varga.
      Ines Varga: Ines Varga is a director who was born in Szeged.
    question: Where was the director of Salt Road born?
    reasoning: Salt Road was directed by Ines Varga, who was born in Szeged.
    label: Szeged
  - passages: |-
      Elm Bridge: Elm Bridge opened in 1902.
      Kiln Bridge: Kiln Bridge has carried trains since it opened in 1874.
    question: Which opened first, Elm Bridge or Kiln Bridge?
    reasoning: Elm Bridge opened in 1902 and Kiln Bridge in 1874, which is earlier.
    label: Kiln Bridge
  - passages: |-
      Omar Reyes: Omar Reyes is a Chilean painter.
      Lena Holt: Lena Holt is a Danish chemist.
    question: Are Omar Reyes and Lena Holt both painters?
    reasoning: Omar Reyes is a painter, but Lena Holt is a chemist.
    label: "no"
