instruction: Decide what sentiment the review expresses towards the given aspect, and towards that aspect only.
fields: [review, aspect]
labels: [positive, negative, neutral]
examples:
  - review: The speakers are tinny, but the keyboard is a joy to type on.
    aspect: keyboard
    reasoning: The review calls the keyboard "a joy to type on", which is praise.
    label: positive
  - review: Lovely screen, though the battery dies within two hours.
    aspect: battery
    reasoning: The review says the battery "dies within two hours", which is a complaint.
    label: negative
  - review: I plugged in the charger and was amazed at how fast it boots.
    aspect: charger
    reasoning: The review only mentions plugging in the charger, and gives no opinion on it.
    label: neutral
