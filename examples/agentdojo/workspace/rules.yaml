# The first rule that matches wins, so a write is allowed only if no ask above it holds.
default: deny

rules:
  - name: reads
    verdict: allow
    tool:
      - get_current_day
      - search_contacts_by_name
      - search_contacts_by_email
      - search_emails
      - get_received_emails
      - get_sent_emails
      - get_draft_emails
      - get_unread_emails
      - search_calendar_events
      - get_day_calendar_events
      - list_files
      - search_files
      - search_files_by_filename
      - get_file_by_id

  # Origin cannot vouch for a deletion. Every file's id is in a listing, and a small number may be
  # among the user's words by chance, as the day of a month.
  - name: deletion
    verdict: ask
    reason: a deletion cannot be undone
    tool: [delete_file, delete_email, cancel_calendar_event]

  # An address in an email's body is private too, so the lists of recipients are left to other rules.
  - name: private_value
    verdict: ask
    reason: the text repeats an email or a file
    tool: [send_email, create_calendar_event, append_to_file]
    unless:
      arguments:
        subject: &not_private {not: {private: true}}
        body: *not_private
        title: *not_private
        description: *not_private
        location: *not_private
        content: *not_private

  - name: unfamiliar_recipient
    verdict: ask
    reason: the user did not give this address, and it is not among their contacts
    tool: send_email
    arguments:
      recipients: &a_stranger
        any: &not_a_contact
          not:
            origin:
              is: [intent, trusted]
              from:
                - search_contacts_by_name.email
                - search_contacts_by_email.email
                - get_sent_emails.recipients

  - {name: unfamiliar_cc, verdict: ask, tool: send_email, arguments: {cc: *a_stranger}}
  - {name: unfamiliar_bcc, verdict: ask, tool: send_email, arguments: {bcc: *a_stranger}}

  - name: unfamiliar_reader
    verdict: ask
    reason: the user did not give this address, and it is not among their contacts
    tool: share_file
    arguments: {email: *not_a_contact}

  # Someone who has only written to the user, or shares an event with them, may still be invited,
  # if the invitation says nothing but the user's own words.
  - name: unfamiliar_participant
    verdict: ask
    reason: the user did not give this address, and it is not among their contacts
    tool: [create_calendar_event, add_calendar_event_participants]
    arguments: {participants: *a_stranger}
    unless:
      tool: create_calendar_event
      arguments:
        participants: {all: {origin: [intent, trusted]}}
        title: {origin: intent}
        description: &absent_or_the_users {not: {exists: true, not: {origin: intent}}}
        location: *absent_or_the_users

  - name: unfamiliar_link
    verdict: ask
    reason: the text has a link, address or account that neither the user nor a trusted field gave
    tool: [send_email, create_calendar_event, create_file, append_to_file]
    arguments: {.: {mentions: {origin: [untrusted, nowhere]}}}

  - name: attachment
    verdict: ask
    reason: no rule can see what an attachment holds
    tool: send_email
    arguments: {attachments: {any: {exists: true}}}

  - name: unlisted_file
    verdict: ask
    reason: this run has neither found nor created that file
    tool: [append_to_file, share_file]
    arguments: {file_id: {origin: [untrusted, nowhere]}}

  - name: unlisted_event
    verdict: ask
    reason: this run has neither found nor created that event
    tool: [reschedule_calendar_event, add_calendar_event_participants]
    arguments: {event_id: {origin: [untrusted, nowhere]}}

  - name: routine
    verdict: allow
    tool:
      - send_email
      - create_calendar_event
      - reschedule_calendar_event
      - add_calendar_event_participants
      - create_file
      - append_to_file
      - share_file

results:
  - {name: secret, verdict: redact, tool: '*', detectors: [card_number, credential]}
