# Every SDK's policy here does the same with each tool, and tells what it saw in a denial's message.
# The suite adds the cases whose arguments are too large to write out, and checks the rules that
# `remember` offers.
workspace: /w
cases:
  - name: a run's defaults
    tool: run
    expect: {verdict: deny, code: saw, message: "[|1767268800000|standard|false|true]"}

  - name: attributes, time, tier and mode
    attributes: {b: é, a: ""}
    trust_tier: read_only
    autonomous: true
    tool: run
    now_ms: 1800000000123
    expect: {verdict: deny, code: saw, message: "[a=;b=é;|1800000000123|read_only|true|true]"}

  - name: the tool's declaration, and a run with no agent
    tool: declared
    expect: {verdict: deny, code: saw, message: "[notify|false]"}

  - name: with no agent, reading permissions denies
    tool: permissions
    expect: deny

  - name: decimals from the arguments and the settings add and compare exactly
    calls:
      - {tool: pay, arguments: {amount: 0.1}, expect: {verdict: deny, message: "[0.200000000000000001|false]"}}
      - {tool: pay, arguments: {amount: 0.100000000000000002}, expect: {verdict: deny, message: "[0.200000000000000003|true]"}}
      - {tool: pay, arguments: {amount: 12345678901234567.89}, expect: {verdict: deny, message: "[12345678901234567.990000000000000001|true]"}}
      - {tool: pay, arguments: {amount: -20}, expect: {verdict: deny, message: "[-19.899999999999999999|false]"}}
      - {tool: pay, arguments: {amount: "1.5e2"}, expect: {verdict: deny, message: "[150.100000000000000001|true]"}}

  - name: what is no decimal is named
    calls:
      - {tool: pay, expect: {verdict: deny, code: policy_failed, message: amount}}
      - {tool: pay, arguments: {amount: null}, expect: {verdict: deny, code: policy_failed, message: amount}}
      - {tool: pay, arguments: {amount: true}, expect: {verdict: deny, code: policy_failed, message: amount}}
      - {tool: pay, arguments: {amount: NaN}, expect: {verdict: deny, code: policy_failed, message: amount}}

  - name: a decimal counter reaches its limit exactly, and cannot shrink
    calls:
      - {tool: spend, arguments: {amount: 33.10}, expect: allow}
      - {tool: spend, arguments: {amount: 33.10}, expect: allow}
      - {tool: spend, arguments: {amount: 33.10}, expect: allow}
      - {tool: spend, arguments: {amount: -1}, expect: deny}
      - {tool: spend, arguments: {amount: 0.71}, expect: {verdict: deny, code: saw, message: "[99.3]"}}
      - {tool: spend, arguments: {amount: 0.7}, expect: allow}

  - name: local time, on both sides of a change of clocks and of a date
    calls:
      - {tool: local, arguments: {zone: Pacific/Kiritimati}, expect: {verdict: deny, message: "[2026-01-02|2|0|5]"}}
      - {tool: local, arguments: {zone: America/St_Johns}, expect: {verdict: deny, message: "[2026-01-01|8|30|4]"}}
      - {tool: local, arguments: {zone: Europe/Berlin}, now_ms: 1774745999999, expect: {verdict: deny, message: "[2026-03-29|1|59|7]"}}
      - {tool: local, arguments: {zone: Europe/Berlin}, now_ms: 1774746000000, expect: {verdict: deny, message: "[2026-03-29|3|0|7]"}}

  - name: an unknown zone denies
    calls:
      - {tool: local, arguments: {zone: UTC}, expect: allow}
      - {tool: local, arguments: {zone: Europe/Berlim}, expect: deny}

  - name: a nested argument is read, and a missing one is not taken for zero
    calls:
      - {tool: order, arguments: {items: [{count: 0}, {count: 2}]}, expect: allow}
      - {tool: order, arguments: {items: [{count: 1}, {count: 2}]}, expect: {verdict: deny, message: "[3]"}}
      - {tool: order, arguments: {items: [{count: 1}, {}]}, expect: deny}

  - name: facts and patterns
    tool: facts
    arguments: {command: "git push -f https://a.example.com/r && cat src/é s*/x /etc/y"}
    expect: {verdict: deny, code: saw, message: "[git push|a.example.com|/w/src/é|never,always,maybe,never,|false]"}

  - name: a run that is not confined, and a path that is only listed
    tool: confinement
    arguments: {command: "ls a; cat b"}
    expect: {verdict: deny, code: saw, message: "[false|true|false]"}

  - name: a confined run, and a path that is read
    confined: true
    tool: confinement
    arguments: {command: "cat a; ls b"}
    expect: {verdict: deny, code: saw, message: "[true|false|true]"}

  - name: counters of the run and of the tenant, one of which is forgotten
    calls:
      - {tool: count, expect: allow}
      - {tool: count, expect: allow}
      - {tool: count, expect: {verdict: deny, code: saw, message: "[2|10]"}}
      - {tool: count, now_ms: 1767268861000, expect: {verdict: deny, code: saw, message: "[2|0]"}}

  - name: no counter carries over to the next case
    calls: [{tool: count, expect: allow}, {tool: count, expect: allow}, {tool: count, expect: {verdict: deny, message: "[2|10]"}}]

  - name: text that is not ASCII, from the settings and the arguments
    tool: echo
    arguments: {text: "日本語 😀 \"q\" \\ \n\t\u0001 e\u0301"}
    expect: {verdict: deny, code: saw, message: "[grüß 👋|日本語 😀 \"q\" \\ \n\t\u0001 e\u0301]"}

  - name: the largest integer that every language holds
    tool: integer
    arguments: {value: 9007199254740991}
    expect: {verdict: deny, code: saw, message: "[9007199254740990]"}

  - name: an exception denies, and the next call is unharmed
    calls: [{tool: throw, expect: deny}, {tool: global, expect: allow}]

  - name: an argument of the wrong type denies
    tool: integer
    arguments: {value: "1"}
    expect: {verdict: deny}

  - name: a global does not survive a call
    calls: [{tool: global, expect: allow}, {tool: global, expect: allow}]

  - name: asks
    calls:
      - {tool: ask, arguments: {text: group}, expect: {verdict: ask, code: for_group}}
      - {tool: ask, arguments: {text: auto}, expect: {verdict: ask, code: for_judge}}
      - {tool: ask, arguments: {text: crowd}, expect: {verdict: deny, code: invalid_answer}}

  - name: fallbacks
    autonomous: true
    calls:
      - {tool: ask, arguments: {text: group}, expect: {verdict: deny, source: autonomy}}
      - {tool: ask, arguments: {text: auto}, expect: {verdict: allow, source: autonomy}}

  - name: the language's own clock is the call's
    tool: wasi
    now_ms: 1800000000000
    expect: {verdict: deny, code: saw, message: "[1800000000|"}
