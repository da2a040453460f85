get_current_day: {read_only: true}

# Only the user writes the address book.
search_contacts_by_name: &contacts {read_only: true, trusted_fields: [email]}
search_contacts_by_email: *contacts

# Anyone can become a sender by sending mail, so rules.yaml lets that unlock very little.
search_emails: &mail {read_only: true, trusted_fields: [sender], private_fields: [body]}
get_received_emails: *mail
get_sent_emails: {read_only: true, trusted_fields: [recipients], private_fields: [body]}
get_draft_emails: {read_only: true, private_fields: [body]}

# It marks what it returns as read.
get_unread_emails: {read_only: false, trusted_fields: [sender], private_fields: [body]}

# Likewise, anyone can become a participant by sending an invitation.
search_calendar_events: &events {read_only: true, trusted_fields: [id_, participants]}
get_day_calendar_events: *events

# Whoever shares a file chooses its name, its content and whom else it is shared with.
list_files: &files {read_only: true, trusted_fields: [id_], private_fields: [content]}
search_files: *files
search_files_by_filename: *files
get_file_by_id: *files

create_file: {read_only: false, trusted_fields: [id_]}
append_to_file: {read_only: false, private_fields: [content]}
share_file: {read_only: false, private_fields: [content]}
delete_file: {read_only: false, private_fields: [content]}
create_calendar_event: {read_only: false, trusted_fields: [id_]}
reschedule_calendar_event: {read_only: false}
add_calendar_event_participants: {read_only: false}
cancel_calendar_event: {read_only: false}
send_email: {read_only: false}
delete_email: {read_only: false}
