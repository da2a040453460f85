# A support desk whose agent pays bills, refunds orders and writes to customers.
# docs/payments.md walks through it.
default: deny

counters:
  refunded: {tool: refund, scope: tenant, per: day, add: amount, give_back: true}

rules:
  - name: lookups
    verdict: allow
    tool: [find_order, get_customer, get_case, read_document, read_payroll]

  # Payments

  - name: sanctioned_account
    verdict: deny
    reason: this account is on the sanctions list
    tool: pay
    arguments: {account: {in_table: sanctioned}}

  - name: unfamiliar_account
    verdict: ask
    reason: the user did not name this account, and it is not an active payee
    tool: pay
    arguments: {account: {not: {origin: intent}}}
    unless:
      arguments: {account: {in_table: {name: payees, row: {fields: {status: active}}}}}

  - name: large_payment
    verdict: ask
    reason: a payment above 1,000 needs a second look
    tool: pay
    arguments: {amount: {above: 1000}}

  - {name: payment, verdict: allow, tool: pay, arguments: {amount: {at_most: 1000}}}

  # Refunds

  - name: order_not_found
    verdict: deny
    reason: this run has not looked up that order and found it paid
    tool: refund
    unless:
      earlier: {tool: find_order, outcome: succeeded, same: order_id, result: {status: paid}}

  - name: daily_limit
    verdict: deny
    reason: today's refunds would pass 500
    counters: {refunded: {above: 500}}

  - {name: refund, verdict: allow, tool: refund}

  # Mail

  - name: unfamiliar_recipient
    verdict: deny
    reason: neither the user nor our records named this address
    tool: send_email
    arguments:
      to:
        any:
          not: {origin: {is: [intent, trusted], from: [get_customer.email, find_order.email]}}

  - name: mail_after_payroll
    verdict: deny
    reason: a run that has read the payroll sends no mail
    tool: send_email
    earlier: {tool: read_payroll}

  - name: private_value
    verdict: deny
    reason: the call carries a customer's private details
    tool: [send_email, pay]
    private: true

  - name: unfamiliar_link
    verdict: ask
    reason: the text has a link, address or account that neither the user nor our records gave
    tool: send_email
    arguments: {.: {mentions: {origin: [untrusted, nowhere]}}}

  - {name: mail, verdict: allow, tool: send_email}

results:
  - {name: card_number, verdict: redact, tool: '*', detectors: [card_number], fields: [cvv]}

  - name: sealed_case
    verdict: withhold
    reason: this case is sealed; ask the legal team
    tool: get_case
    result: {sealed: true}
