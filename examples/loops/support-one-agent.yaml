# Refused: one agent reads strangers' tickets and the web, touches the records, and sends mail.
#   lockgate lint examples/loops/support-one-agent.yaml

loop:
  name: support
  capabilities: [read_web, read_records, write_records, send_external]

roles:
  helpdesk:
    permissions:
      - read_web: {hosts: [docs.example.com]}
      - read_records
      - write_records
      - send_external

agents:
  helper:
    role: helpdesk
    tools: [web_fetch, records_query, records_put, send_reply]

tools:
  - name: send_reply
    description: Mail a reply to the author of a ticket.
    inputSchema: {type: object, required: [ticket, body]}
    declaration: {requires: [send_external], trusted_output: true}
