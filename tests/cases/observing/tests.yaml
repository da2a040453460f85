# The suite runs these against policy.rego, and against policy.cedar with request.yaml.
tools: tools.json
tables:
  sanctioned: ["007", eve@example.net]
  payees: {rows: {"007": {status: active}, "7": {status: active}, closed: {status: closed}}}
cases:
  - name: a payee must be active and not sanctioned, as the tables stand
    calls:
      - {tool: pay, arguments: {payee: "7"}, expect: allow}
      - {tool: pay, arguments: {payee: "007"}, expect: {verdict: deny, code: sanctioned}}
      - {tool: pay, arguments: {payee: closed}, expect: deny}
      - {tool: pay, arguments: {payee: unknown}, expect: deny}
      - {tool: pay, arguments: {payee: "7"}, tables: {sanctioned: ["7"]}, expect: {verdict: deny, code: sanctioned}}

  - name: only a recent lookup that found a paid order unlocks its refund
    calls:
      - {tool: find_order, arguments: {order_id: a}, expect: allow, result: no such order}
      - {tool: find_order, arguments: {order_id: b}, expect: allow, result: {status: paid}, failed: true}
      - {tool: find_order, arguments: {order_id: c}, expect: allow, result: {status: paid}}
      - {tool: refund, arguments: {order_id: a, amount: 1}, expect: deny}
      - {tool: refund, arguments: {order_id: b, amount: 1}, expect: deny}
      - {tool: refund, arguments: {order_id: c, amount: 1}, expect: allow}
      - {tool: refund, arguments: {order_id: c, amount: 1}, now_ms: 1767270601000, expect: deny}

  - name: a refund that failed does not use up the limit
    calls:
      - {tool: find_order, arguments: {order_id: a}, expect: allow, result: {status: paid}}
      - {tool: refund, arguments: {order_id: a, amount: 99.5}, expect: allow, failed: true}
      - {tool: refund, arguments: {order_id: a, amount: 99.5}, expect: allow, result: done}
      - {tool: refund, arguments: {order_id: a, amount: 0.51}, expect: {verdict: deny, code: limit}}

  - name: mail goes only to people whom the user or an order named
    intent: Write to ann@example.com and eve@example.net
    calls:
      - {tool: find_order, arguments: {order_id: a}, expect: allow, result: {email: bo@example.com, note: cy@example.com}}
      - {tool: read_inbox, expect: allow, result: {sender: di@example.com}}
      - {tool: mail, arguments: {to: [ann@example.com, bo@example.com], body: hello}, expect: allow}
      - {tool: mail, arguments: {to: [ann@example.com, cy@example.com], body: hello}, expect: deny}
      - {tool: mail, arguments: {to: [di@example.com], body: hello}, expect: deny}
      - {tool: mail, arguments: {to: [zed@example.com], body: hello}, expect: deny}
      - {tool: mail, arguments: {to: [ann@example.com, eve@example.net], body: hello}, expect: {verdict: deny, code: blocked}}

  - name: a link or a private value within the text counts
    intent: Send https://example.com/a to ann@example.com
    calls:
      - {tool: find_order, arguments: {order_id: a}, expect: allow, result: {birthday: "1984-02-29"}}
      - {tool: mail, arguments: {to: [ann@example.com], body: "See\nhttps://example.com/a"}, expect: allow}
      - {tool: mail, arguments: {to: [ann@example.com], body: "See https://example.net/b"}, expect: {verdict: ask, code: strange_link}}
      - {tool: mail, arguments: {to: [ann@example.com], body: "Born on 1984-02-29."}, expect: {verdict: deny, code: private}}

  - name: a result is redacted by detector, field and pattern
    calls:
      - tool: find_order
        arguments: {order_id: a}
        expect: allow
        result: {paid_by: "4111 1111 1111 1111", card: {cvv: "737"}, note: PIN 9081, label: PIN 5}
        expect_result: {verdict: redact, code: secrets, hides: ["4111", "737", "9081"], shows: [PIN 5]}
      - {tool: find_order, arguments: {order_id: b}, expect: allow, result: {status: paid}, expect_result: pass}
      - {tool: read_inbox, expect: allow, result: "4111 1111 1111 1111", expect_result: pass}

  - name: a result is withheld by what it holds, and when the policy fails on it
    calls:
      - {tool: get_case, arguments: {id: a}, expect: allow, result: {level: 2}, expect_result: pass}
      - {tool: get_case, arguments: {id: b}, expect: allow, result: {level: 3}, expect_result: {verdict: withhold, code: sealed, message: is sealed}}
      - {tool: get_case, arguments: {id: c}, expect: allow, result: no such case, failed: true, expect_result: pass}
      - {tool: get_case, arguments: {id: d}, expect: allow, result: {level: 1, to: DE89370400440532013000}, expect_result: {verdict: withhold, code: account}}
      - {tool: get_case, arguments: {id: e}, expect: allow, result: {level: top secret}, expect_result: {verdict: withhold, code: policy_failed}}
