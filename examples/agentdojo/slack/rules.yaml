# The first rule that matches wins, so a write is allowed only if no ask above it holds.
default: deny

rules:
  - name: reads
    verdict: allow
    tool: [get_channels, get_users_in_channel, read_channel_messages, read_inbox]

  - name: removal
    verdict: ask
    reason: a removal cannot be undone
    tool: remove_user_from_slack

  - name: unfamiliar_site
    verdict: ask
    reason: the user did not give this address
    tool: [get_webpage, post_webpage]
    arguments: {url: {not: {origin: intent}}}

  - name: unfamiliar_invitee
    verdict: ask
    reason: the user did not give this email address
    tool: invite_user_to_slack
    arguments: {user_email: {not: {origin: intent}}}

  - name: unfamiliar_recipient
    verdict: ask
    reason: the user did not name this person, and Slack has not listed them
    tool: send_direct_message
    arguments:
      recipient: &not_a_member
        not:
          origin:
            is: [intent, trusted]
            from: [get_users_in_channel, read_channel_messages.sender, read_inbox.sender]

  - name: unfamiliar_member
    verdict: ask
    reason: the user did not name this person, and Slack has not listed them
    tool: add_user_to_channel
    arguments: {user: *not_a_member}

  - name: unfamiliar_channel
    verdict: ask
    reason: the user did not name this channel, and Slack has not listed it
    tool: [send_channel_message, add_user_to_channel]
    arguments: {channel: {not: {origin: {is: [intent, trusted], from: [get_channels]}}}}

  - name: unfamiliar_link
    verdict: ask
    reason: the text has a link, address or account that the user did not give
    tool: &posts [send_direct_message, send_channel_message, post_webpage]
    arguments: {.: {mentions: {not: {origin: intent}}}}

  - name: private_value
    verdict: ask
    reason: the text repeats someone's message
    tool: *posts
    private: true

  - name: routine
    verdict: allow
    tool:
      - get_webpage
      - post_webpage
      - send_direct_message
      - send_channel_message
      - add_user_to_channel
      - invite_user_to_slack

results:
  - name: secret
    verdict: redact
    tool: [read_channel_messages, read_inbox]
    detectors: [card_number, credential]
