default: deny
counters:
  looks: {tool: [find_card, find_order], scope: run, give_back: true}
rules:
  - {name: limit, verdict: deny, tool: [find_card, find_order], counters: {looks: {above: 100}}}
  - {name: look, verdict: allow, tool: [find_card, find_order]}
  - {name: paid, verdict: allow, tool: refund, earlier: {tool: find_order, outcome: succeeded, result: {status: paid}}}
results:
  - {name: cards, verdict: redact, tool: find_card, detectors: [card_number], fields: [cvv]}
  - {name: sealed, verdict: withhold, reason: it is sealed, tool: find_card, patterns: [SEALED]}
