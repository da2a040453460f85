# The same work, split. The researcher cannot act outside, and the mailer reads nothing.
#   lockgate lint examples/loops/support.yaml

loop:
  name: support
  capabilities: [read_web, read_records, write_records]
  grantable: {send_external: operator}
  widen: operator

roles:
  helpdesk:
    permissions:
      - read_web: {hosts: [docs.example.com]}
      - read_records
      - write_records

agents:
  researcher:
    role: helpdesk
    instructions: Find the answer to each open ticket, and save it as a draft.
    tools: [web_fetch, records_query, records_put]
  mailer:
    role: outbound_writer
    tools: [send_reply]

tools:
  - name: send_reply
    description: Mail a reply to the author of a ticket.
    inputSchema: {type: object, required: [ticket, body]}
    declaration: {requires: [send_external], trusted_output: true}
