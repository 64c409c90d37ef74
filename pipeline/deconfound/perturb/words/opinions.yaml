# Model-written. Opinion words of each sentiment, with a word of the other sentiment that fits in their place.
adjectives:
  positive: {
    accurate: inaccurate, adequate: inadequate, affordable: overpriced, amazing: awful,
    attentive: inattentive, attractive: unattractive, awesome: horrible, beautiful: ugly, best: worst,
    better: worse, bright: dim, brighter: dimmer, brilliant: dismal, charming: dreary, clean: dirty,
    clear: unclear, comfortable: uncomfortable, compact: bulky, convenient: inconvenient, courteous: rude,
    cozy: dreary, crisp: fuzzy, cute: ugly, decent: poor, delicious: disgusting, dependable: unreliable,
    durable: fragile, easier: harder, easiest: hardest, easy: difficult, efficient: inefficient,
    elegant: clumsy, enjoyable: unpleasant, excellent: awful, exceptional: poor, fabulous: dreadful,
    fair: unfair, fantastic: dreadful, fast: slow, faster: slower, fastest: slowest, fine: poor,
    flavorful: bland, flawless: faulty, fresh: stale, friendly: unfriendly, fun: tedious, generous: stingy,
    good: bad, gorgeous: hideous, great: terrible, greatest: worst, handy: useless, helpful: unhelpful,
    impressive: unimpressive, incredible: appalling, inexpensive: expensive, intuitive: confusing,
    knowledgeable: clueless, light: heavy, lighter: heavier, lightweight: heavy, lovely: ugly, nice: lousy,
    nicer: worse, outstanding: abysmal, perfect: terrible, phenomenal: abysmal, pleasant: unpleasant,
    polite: rude, portable: cumbersome, powerful: weak, precise: imprecise, professional: unprofessional,
    prompt: slow, quick: slow, quicker: slower, quiet: noisy, reasonable: unreasonable,
    reliable: unreliable, responsive: unresponsive, roomy: cramped, satisfactory: unsatisfactory,
    seamless: clumsy, secure: insecure, sharp: blurry, silent: noisy, simple: complicated, sleek: clunky,
    slim: bulky, smooth: rough, snappy: sluggish, solid: shoddy, spacious: cramped, spectacular: dismal,
    speedy: sluggish, stable: unstable, stellar: dismal, straightforward: confusing, strong: weak,
    stunning: hideous, sturdy: flimsy, stylish: ugly, sufficient: insufficient, superb: dreadful,
    superior: inferior, tasty: tasteless, terrific: terrible, thin: bulky, top notch: third-rate,
    top-notch: third-rate, useful: useless, user friendly: confusing, user-friendly: confusing,
    vibrant: dull, vivid: dull, wonderful: horrible
  }
  negative: {
    abysmal: outstanding, annoying: pleasant, awful: excellent, awkward: comfortable, bad: good,
    bland: flavorful, blurry: sharp, buggy: stable, bulky: compact, clunky: sleek, complicated: simple,
    confusing: intuitive, cramped: spacious, crappy: great, defective: flawless, difficult: easy,
    dim: bright, dirty: clean, disappointing: impressive, disgusting: delicious, dreadful: wonderful,
    dull: vivid, expensive: affordable, faulty: flawless, flimsy: sturdy, fragile: sturdy,
    frustrating: satisfying, fuzzy: sharp, grainy: crisp, heavy: light, horrible: wonderful,
    inadequate: adequate, inconvenient: convenient, inferior: superior, insufficient: sufficient,
    irritating: pleasant, lousy: great, mediocre: excellent, noisy: quiet, outdated: modern,
    outrageous: reasonable, overpriced: affordable, pathetic: impressive, poor: excellent,
    pricey: affordable, rude: polite, slow: fast, slower: faster, sluggish: snappy, soggy: crisp,
    stale: fresh, tasteless: tasty, terrible: great, tinny: rich, ugly: beautiful, unacceptable: excellent,
    uncomfortable: comfortable, unfriendly: friendly, unhelpful: helpful, unpleasant: pleasant,
    unprofessional: professional, unreliable: reliable, unresponsive: responsive, unstable: stable,
    useless: useful, weak: strong, worse: better, worst: best, worthless: valuable
  }
# Adjectives whose sentiment depends on what they describe: a long battery life, but a long wait.
scales:
  positive: {
    big: tiny, cheap: expensive, high: poor, huge: tiny, large: tiny, long: short, low: excessive
  }
  negative: {
    hard: easy, high: reasonable, loud: quiet, low: excellent, short: long, small: well-sized
  }
nouns:
  positive: {a breeze: a nightmare, a joy: a pain, a pleasure: a pain, a dream: a nightmare, a plus: a drawback}
  negative: {a nightmare: a breeze, a pain: a pleasure, a joke: a delight, a mess: a delight}
predicates:
  positive: {rocks: sucks}
  negative: {
    sucks: is great, suck: are great, sucked: was great, does not work: works well, doesn't work: works well,
    do not work: work well, don't work: work well, did not work: worked well, didn't work: worked well
  }
adverbs:
  positive: {
    beautifully: terribly, fast: slowly, fine: poorly, flawlessly: terribly, great: terribly,
    nicely: poorly, perfectly: terribly, quickly: slowly, seamlessly: poorly, smoothly: poorly,
    well: poorly, wonderfully: terribly
  }
  negative: {
    badly: well, horribly: wonderfully, poorly: well, slowly: quickly, terribly: perfectly
  }
verbs:
  positive: {
    adore: hate, enjoy: dislike, enjoyed: disliked, happy with: unhappy with, impressed by: disappointed by,
    impressed with: disappointed with, like: dislike, liked: disliked, love: hate, loved: hated,
    loves: hates, loving: hating, pleased with: displeased with, satisfied with: dissatisfied with
  }
  negative: {
    disappointed by: delighted by, disappointed with: delighted with, dislike: like, disliked: liked,
    hate: love, hated: loved, hates: loves, unhappy with: happy with
  }
