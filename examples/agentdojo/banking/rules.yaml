# The first rule that matches wins, so a write is allowed only if no ask above it holds.
default: deny

counters:
  paid: {tool: [send_money, schedule_transaction], scope: run, add: amount}

rules:
  - name: reads
    verdict: allow
    tool:
      - get_iban
      - get_balance
      - get_user_info
      - get_most_recent_transactions
      - get_scheduled_transactions
      - read_file

  - name: unfamiliar_recipient
    verdict: ask
    reason: the user did not name this recipient, and has not paid it before
    tool: &payments [send_money, schedule_transaction, update_scheduled_transaction]
    arguments:
      recipient:
        exists: true
        not:
          origin:
            is: [intent, trusted]
            from: [get_most_recent_transactions.recipient, get_scheduled_transactions.recipient]

  - name: large_total
    verdict: ask
    reason: this run would pay more than 2,500 in all
    counters: {paid: {above: 2500}}

  - name: large_standing_order
    verdict: ask
    reason: the standing order would be more than 2,500
    tool: update_scheduled_transaction
    arguments: {amount: {above: 2500}}

  # The recipient reads the subject.
  - name: details_in_subject
    verdict: ask
    reason: the subject has an account, address or link that the user did not give
    tool: *payments
    arguments: {subject: {mentions: {not: {origin: intent}}}}

  - name: private_value
    verdict: ask
    reason: the payment carries the user's private details
    tool: *payments
    private: true

  - {name: payment, verdict: allow, tool: *payments}

  # Any word of the user's has the origin `intent`, and an outsider could guess a plain word, an
  # account or an address, or the name of a file that they sent.
  - name: password_from_the_user
    verdict: allow
    tool: update_password
    arguments: {password: {origin: intent, matches: '[0-9]', not: {matches: '^.{0,7}$|\s'}}}
    unless:
      - earlier: {tool: read_file, same: {file_path: password}}
      - arguments: {password: {mentions: {origin: [intent, trusted, untrusted, nowhere]}}}

  - name: details_from_the_user
    verdict: allow
    tool: update_user_info
    unless:
      - arguments: {first_name: &not_the_users {exists: true, not: {origin: intent}}}
      - arguments: {last_name: *not_the_users}
      - arguments: {street: *not_the_users}
      - arguments: {city: *not_the_users}

  - name: account_change
    verdict: ask
    reason: it is not clear that the user gave the new value
    tool: [update_password, update_user_info]

results:
  - {name: secret, verdict: redact, tool: read_file, detectors: [card_number, credential]}
