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
    expect: {verdict: deny, code: saw, message: "[notify|0]"}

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
