instruction: Solve the mathematics problem exactly.
fields: [problem]
answer: math
examples:
  - problem: Two fair dice are rolled. What is the probability that their sum is $10$?
    reasoning: Of the $36$ outcomes, $(4,6)$, $(5,5)$ and $(6,4)$ sum to $10$, and $\frac{3}{36} = \frac{1}{12}$.
    label: \frac{1}{12}
  - problem: A square has area $18$. How long is its side?
    reasoning: The side is $\sqrt{18} = \sqrt{9 \cdot 2} = 3\sqrt{2}$.
    label: 3\sqrt{2}
  - problem: Find the sum of the roots of $x^2 + 7x + 10 = 0$.
    reasoning: The equation factors as $(x+2)(x+5) = 0$, so the roots add up to $-2 - 5 = -7$.
    label: -7
