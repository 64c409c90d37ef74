instruction: Choose the option that answers the question best, by common sense.
fields: [question, options]
answer: choice
labels: [A, B, C, D, E]
examples:
  - question: Where would you put milk to keep it fresh?
    options: "A. oven\nB. drawer\nC. refrigerator\nD. garden\nE. bookshelf"
    reasoning: Milk stays fresh in the cold, and only a refrigerator is cold.
    label: C
  - question: What is a person likely to feel after a night without sleep?
    options: "A. tired\nB. rested\nC. proud\nD. taller\nE. curious"
    reasoning: Sleep restores energy, so going without it leaves a person tired.
    label: A
  - question: What would you use to reach a high shelf?
    options: "A. pillow\nB. spoon\nC. map\nD. bucket of water\nE. ladder"
    reasoning: Reaching high takes something to climb, and a ladder is made for that.
    label: E
  - question: Why do people carry an umbrella on a cloudy day?
    options: "A. to fly\nB. to stay dry\nC. to tell the time\nD. to cook\nE. to see better"
    reasoning: Clouds may bring rain, and an umbrella lets a person stay dry.
    label: B
  - question: Who would you call about a leaking pipe?
    options: "A. dentist\nB. pilot\nC. librarian\nD. plumber\nE. tailor"
    reasoning: Repairing pipes is the trade of a plumber.
    label: D
