# yaml-language-server: $schema=rules.schema.json
default: allow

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
