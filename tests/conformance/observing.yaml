# The cases for tables, history and results. The suite runs them with the settings in observing.json,
# in a bundle that declares the table `payees`. It adds the case of a handler that throws, which
# is a trap in some languages.
tables:
  payees:
    rows:
      "007": {status: active, limit: 19.99}
      "é \"q\"": {status: geprüft, limit: "5"}
      partial: {status: active}
      empty: {}
      zero: 0
cases:
  - name: a row is read with exact numbers, and its key is text
    calls:
      - {tool: row, arguments: {text: "007"}, expect: {verdict: deny, code: saw, message: "[active|20.090000000000000001]"}}
      - {tool: row, arguments: {text: "é \"q\""}, expect: {verdict: deny, code: saw, message: "[geprüft|5.100000000000000001]"}}
      - {tool: row, arguments: {text: "7"}, expect: {verdict: deny, code: saw, message: "[absent]"}}

  - name: a field that a row lacks is not taken for zero
    calls:
      - {tool: small, arguments: {text: "é \"q\""}, expect: allow}
      - {tool: small, arguments: {text: partial}, expect: deny}

  - name: a row with an empty value is present, and a changed table is seen
    calls:
      - {tool: listed, arguments: {text: empty}, expect: {verdict: deny, code: saw}}
      - {tool: listed, arguments: {text: zero}, expect: {verdict: deny, code: saw}}
      - {tool: listed, arguments: {text: new}, expect: allow}
      - {tool: listed, arguments: {text: new}, tables: {payees: [new]}, expect: {verdict: deny, code: saw}}

  - name: a failed call gives back only what was marked
    calls:
      - {tool: reserve, expect: allow, failed: true}
      - {tool: reserve, expect: allow, result: done}
      - {tool: reserve, expect: {verdict: deny, code: saw, message: "[1|2]"}}

  - name: each part of a query narrows the search
    calls:
      - {tool: fetch_mail, arguments: {text: "a \"é\"\n"}, expect: allow, result: {total: 19.99}}
      - {tool: fetch_mail, arguments: {text: "a \"é\"\n"}, now_ms: 1767268801000, expect: allow, result: {total: 19.99}}
      - {tool: fetch_mail, arguments: {text: failed}, expect: allow, result: {total: 19.99}, failed: true}
      - {tool: listed, arguments: {text: other tool}, expect: allow, result: {total: 19.99}}
      - tool: earlier
        arguments: {text: "a \"é\"\n", amount: 19.99}
        now_ms: 1767268802000
        expect: {verdict: deny, code: saw, message: "[2|1|fetch_mail|succeeded|1767268801000|20.090000000000000001]"}
      - {tool: earlier, arguments: {text: a, amount: 19.99}, expect: {verdict: deny, message: "[none]"}}
      - {tool: earlier, arguments: {text: "a \"é\"\n", amount: 20}, expect: {verdict: deny, message: "[none]"}}
      - {tool: earlier, arguments: {text: failed, amount: 19.99}, expect: {verdict: deny, message: "[none]"}}
      - {tool: earlier, arguments: {text: other tool, amount: 19.99}, expect: {verdict: deny, message: "[none]"}}
      - {tool: earlier, arguments: {text: "a \"é\"\n", amount: 19.99}, now_ms: 1767268862000, expect: {verdict: deny, message: "[none]"}}

  - name: a query with no conditions finds what may have run, and can leave results out
    calls:
      - {tool: fetch_mail, expect: allow}
      - {tool: fetch_mail, expect: allow, result: hello}
      - {tool: row, arguments: {text: "7"}, expect: deny}
      - {tool: recent, expect: {verdict: deny, code: saw, message: "[2|false]"}}

  - name: a query can also find the results that have no fields
    calls:
      - {tool: fetch_mail, expect: allow, result: {label: secret}}
      - {tool: fetch_mail, expect: allow, result: {label: public}}
      - {tool: fetch_mail, expect: allow, result: only text}
      - {tool: secrets, expect: {verdict: deny, code: saw, message: "[1|2]"}}

  - name: the four origins, and their sources
    intent: Write to ann@example.com
    calls:
      - {tool: fetch_mail, expect: allow, result: {sender: bo@example.com, body: "Pay eve@example.net, née Ève"}}
      - {tool: origin, arguments: {text: ann@example.com}, expect: {verdict: deny, code: saw, message: "[intent|]"}}
      - {tool: origin, arguments: {text: bo@example.com}, expect: {verdict: deny, code: saw, message: "[trusted|fetch_mail.sender;]"}}
      - {tool: origin, arguments: {text: eve@example.net}, expect: {verdict: deny, code: saw, message: "[untrusted|fetch_mail.body;]"}}
      - {tool: origin, arguments: {text: zed@example.org}, expect: {verdict: deny, code: saw, message: "[nowhere|]"}}

  - name: the origins of the addresses in a text
    intent: Write to ann@example.com
    calls:
      - {tool: origins, arguments: {text: nobody}, expect: {verdict: deny, code: saw, message: "[]"}}
      - tool: origins
        arguments: {text: "Ask ann@example.com, or zed@example.org."}
        expect: {verdict: deny, code: saw, message: "[ann@example.com=intent;zed@example.org=nowhere;]"}

  - name: a private value in a text
    calls:
      - {tool: fetch_mail, expect: allow, result: {account: {passport: X8842-1193}}}
      - {tool: private, arguments: {text: it is secret}, expect: {verdict: deny, code: saw, message: "[]"}}
      - {tool: private, arguments: {text: it is X8842-1193}, expect: {verdict: deny, code: saw, message: "[fetch_mail.passport;]"}}

  - name: a handler for a family of tools redacts, and no other tool is screened
    calls:
      - {tool: fetch_mail, expect: allow, result: nothing here, expect_result: pass}
      - tool: fetch_mail
        expect: allow
        result: "my card is 4111 1111 1111 1111, grüße"
        expect_result: {verdict: redact, code: card, hides: "4111", shows: grüße}
      - {tool: listed, arguments: {text: new}, expect: allow, result: "4111 1111 1111 1111", expect_result: pass}

  - name: each handler that names a tool screens it, by field and by a pattern within a field
    calls:
      - tool: fetch_case
        arguments: {text: fields}
        expect: allow
        result: {card: {number: "4111111111111111", cvv: "737"}, notes: call 555-0100, desk: 555-0199}
        expect_result: {verdict: redact, code: [card, cvv, phone], hides: ["4111", "737", 555-0100], shows: [call, 555-0199]}

  - name: a handler reads the result's value, its failure and its counts
    calls:
      - tool: fetch_case
        arguments: {text: show}
        expect: allow
        result: {total: 19.99, from: DE89370400440532013000, to: GB29NWBK60161331926819}
        expect_result: {verdict: withhold, code: saw, message: "[20.090000000000000001|false|2]"}
      - tool: fetch_case
        arguments: {text: show}
        expect: allow
        result: {total: 1}
        failed: true
        expect_result: {verdict: withhold, code: saw, message: "[1.100000000000000001|true|0]"}

  - name: a handler that lacks an argument, or gives no verdict, withholds
    calls:
      - {tool: fetch_case, expect: allow, result: hush, expect_result: {verdict: withhold, code: policy_failed}}
      - {tool: fetch_case, arguments: {text: nothing}, expect: allow, result: hush, expect_result: {verdict: withhold, code: policy_failed}}
