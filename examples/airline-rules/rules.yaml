# yaml-language-server: $schema=../../plugins/rules/rules.schema.json
#
# What an airline's help-desk agent may do alone, and what needs a person.

default: deny

rules:
  - name: certificate_limit
    verdict: deny
    reason: a certificate may be 150 at most
    tool: send_certificate
    arguments: {amount: {above: 150}}

  - name: certificate_payment
    verdict: deny
    reason: a certificate cannot pay for a change of flights
    tool: update_reservation_flights
    arguments: {payment_id: {starts_with: certificate_}}

  - name: cancellation
    verdict: ask
    reason: a cancellation needs approval
    tool: cancel_reservation

  - name: passenger_change
    verdict: ask
    reason: a change of passengers needs approval
    tool: update_reservation_passengers

  - name: large_certificate
    verdict: ask
    reason: a certificate over 50 needs approval
    tool: send_certificate
    arguments: {amount: {above: 50}}

  - name: business_cabin
    verdict: ask
    reason: business class needs approval
    tool: [book_reservation, update_reservation_flights]
    arguments: {cabin: business}

  - name: paid_baggage
    verdict: ask
    reason: paid baggage needs approval
    tool: update_reservation_baggages
    arguments: {nonfree_baggages: {above: 0}}

  - name: small_certificate
    verdict: allow
    tool: send_certificate
    arguments: {amount: {at_most: 50}}

  - name: routine
    verdict: allow
    tool:
      - book_reservation
      - calculate
      - get_reservation_details
      - get_user_details
      - list_all_airports
      - search_direct_flight
      - search_onestop_flight
      - think
      - transfer_to_human_agents
      - update_reservation_baggages
      - update_reservation_flights
