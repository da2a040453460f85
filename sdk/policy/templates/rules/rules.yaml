# yaml-language-server: $schema=rules.schema.json
# A tool that no rule names is denied.
default: deny

rules:
  - name: refund_limit
    verdict: deny
    reason: a refund may be 500 at most
    tool: refund
    arguments: {amount: {above: 500}}

  - name: large_refund
    verdict: ask
    reason: a large refund
    tool: refund
    arguments: {amount: {above: 200}}

  - name: routine
    verdict: allow
    tool: [find_order, refund]
