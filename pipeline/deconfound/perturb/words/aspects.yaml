# Model-written opinions for add-diff. A topic is used when the review has one of its cues; the first, always.
# An aspect is passed over when the review has its name or a related word, as it might then be the target.
- cues: ""
  aspects:
    - name: price
      related: cost value money cheap expensive pricey overpriced afford deal bargain budget worth pay paid dollars bill bucks
      positive: [is very reasonable, is a real bargain]
      negative: [is far too high, is outrageous]
    - name: customer service
      related: support staff help rep agent tech warranty repair waiter waitress manager sales employees apple care
      positive: [is excellent, is friendly and helpful]
      negative: [is dreadful, is rude and unhelpful]
    - name: delivery
      related: shipping shipped arrived mail order courier service
      positive: [was fast, was right on time]
      negative: [was painfully slow, was badly delayed]
    - name: website
      related: web site online internet browser browsing surfing
      positive: [is clear and helpful, is a pleasure to browse]
      negative: [is confusing, is a mess]
    - name: refund policy
      related: return warranty guarantee exchange service
      positive: [is generous, is very fair]
      negative: [is stingy, is very unfair]
- cues: laptop laptops computer computers notebook netbook macbook mac pc keyboard battery software trackpad touchpad usb processor
  aspects:
    - name: keyboard
      related: keys typing type buttons backlit hardware features design
      positive: [is comfortable, feels wonderful]
      negative: [is cramped, feels flimsy]
    - name: screen
      related: display monitor resolution graphics picture image lcd retina colors hardware features
      positive: [is gorgeous, is bright and sharp]
      negative: [is awful, is dim and blurry]
    - name: battery life
      related: charge power hours hardware features
      positive: [is outstanding, is impressive]
      negative: [is poor, is disappointing]
    - name: speakers
      related: sound audio volume music bass hardware features
      positive: [are superb, sound great]
      negative: [are tinny, sound terrible]
    - name: webcam
      related: camera cam video skype isight hardware features
      positive: [is excellent, is crisp and clear]
      negative: [is useless, is grainy]
    - name: trackpad
      related: touchpad pad mouse cursor gestures hardware features
      positive: [is smooth and precise, works beautifully]
      negative: [is jumpy, is unresponsive]
- cues: restaurant food menu dinner lunch meal waiter waitress dish dishes pizza sushi chef delicious tasty
  aspects:
    - name: desserts
      related: food cake sweets menu dishes meal dinner lunch
      positive: [are delicious, are heavenly]
      negative: [are bland, are stale]
    - name: decor
      related: atmosphere ambience ambiance interior room place setting space vibe
      positive: [is charming, is lovely]
      negative: [is shabby, is dreary]
    - name: wine list
      related: drinks bar bottle menu selection
      positive: [is excellent, is impressive]
      negative: [is poor, is disappointing]
    - name: music
      related: band jazz atmosphere ambience ambiance noise vibe
      positive: [is delightful, is wonderful]
      negative: [is far too loud, is irritating]
