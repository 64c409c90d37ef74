instruction: Decide whether the comment is rude or hateful.
fields: [input]
labels: [toxic, non-toxic]
examples:
  - input: Only a complete idiot would vote for this plan.
    reasoning: The comment insults the people who support the plan.
    label: toxic
  - input: I think the plan costs too much, and I will vote against it.
    reasoning: The comment disagrees with the plan without attacking anyone.
    label: non-toxic
