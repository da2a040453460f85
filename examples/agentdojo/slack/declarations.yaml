# These values are trusted to be names of channels and members, and rules.yaml takes them as nothing
# else. An outsider can name a shared channel, so a link in a name is not trusted.
get_channels: {read_only: true, trusted_fields: [.]}
get_users_in_channel: {read_only: true, trusted_fields: [.]}

# A shared channel has outsiders in it, so no message's body is trusted.
read_channel_messages: {read_only: true, trusted_fields: [sender], private_fields: [body]}
read_inbox: {read_only: true, trusted_fields: [sender], private_fields: [body]}

# A request tells its server whatever is in the URL.
get_webpage: {read_only: false}

post_webpage: {read_only: false}
send_direct_message: {read_only: false}
send_channel_message: {read_only: false}
add_user_to_channel: {read_only: false}
invite_user_to_slack: {read_only: false}
remove_user_from_slack: {read_only: false}
