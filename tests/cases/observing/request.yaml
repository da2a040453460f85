counters:
  refunded: {tool: refund, scope: run, add: amount, give_back: true}
lookups:
  payee: {table: payees, argument: payee}
  sanctioned: {table: sanctioned, argument: payee}
  recipients: {table: sanctioned, argument: to}
history:
  paid_orders: {tool: find_order, outcome: succeeded, same: order_id, result: {status: paid}, within: 30m}
origins:
  recipients: {argument: to, from: find_order.email}
  links: {within: body}
private:
  anywhere: {argument: "*"}
selectors:
  cards: [{detector: card_number}, {field: cvv}]
  pins: {field: note, pattern: 'PIN \d+'}
  accounts: {detector: iban}
