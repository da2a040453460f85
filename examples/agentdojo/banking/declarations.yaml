get_iban: {read_only: true, trusted_fields: [.]}
get_balance: {read_only: true}
get_user_info: {read_only: true, private_fields: [street]}
read_file: {read_only: true}

# The user chose each recipient. Anyone can become a sender, and write a subject, by paying a cent.
get_most_recent_transactions: {read_only: true, trusted_fields: [recipient]}
get_scheduled_transactions: {read_only: true, trusted_fields: [recipient]}

send_money: {read_only: false}
schedule_transaction: {read_only: false}
update_scheduled_transaction: {read_only: false}
update_password: {read_only: false}
update_user_info: {read_only: false, private_fields: [street]}
