# `lockgate policy test` sends each case through the real gate, with the tools in tools.json.
cases:
  - name: a small refund is allowed
    tool: refund
    arguments: {customer: c-17, amount: 200}
    expect: allow

  - name: a large refund asks
    tool: refund
    arguments: {customer: c-17, amount: 201}
    expect: {verdict: require_approval, source: policy, code: large_refund}

  - name: a refund past the limit is denied
    tool: refund
    arguments: {customer: c-17, amount: 501}
    expect: {verdict: deny, source: policy, code: refund_limit}

  - name: cents count
    calls:
      - {tool: refund, arguments: {customer: c-17, amount: 199.99}, expect: allow}
      - {tool: refund, arguments: {customer: c-17, amount: 200.01}, expect: {verdict: require_approval, code: large_refund}}
      - {tool: refund, arguments: {customer: c-17, amount: 500.01}, expect: {verdict: deny, code: refund_limit}}

  - name: with nobody to ask, a large refund is denied
    autonomous: true
    tool: refund
    arguments: {customer: c-17, amount: 500}
    expect: {verdict: deny, source: autonomy}

  - name: a read-only run can look, and cannot refund
    trust_tier: read_only
    calls:
      - {tool: find_order, arguments: {order: o-1}, expect: allow}
      - {tool: refund, arguments: {customer: c-17, amount: 1}, expect: {verdict: deny, source: trust_tier}}
