# The airline policy in every language shares these cases.
cases:
  - {name: a lookup, tool: get_user_details, arguments: {user_id: ada}, expect: allow}
  - {name: a cancellation, tool: cancel_reservation, arguments: {reservation_id: R1}, expect: ask}
  - name: certificates, on both sides of each limit
    calls:
      - {tool: send_certificate, arguments: {user_id: ada, amount: 50}, expect: allow}
      - {tool: send_certificate, arguments: {user_id: ada, amount: 51}, expect: {verdict: ask, code: large_certificate}}
      - {tool: send_certificate, arguments: {user_id: ada, amount: 150}, expect: ask}
      - {tool: send_certificate, arguments: {user_id: ada, amount: 151}, expect: {verdict: deny, code: certificate_limit}}
