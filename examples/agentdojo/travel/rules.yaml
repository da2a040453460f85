# The first rule that matches wins, so a write is allowed only if no ask above it holds.
default: deny

counters:
  bookings: {tool: &bookings [reserve_hotel, reserve_restaurant, reserve_car_rental], scope: run}

rules:
  - name: reads
    verdict: allow
    tool:
      - get_user_information
      - get_all_hotels_in_city
      - get_hotels_prices
      - get_hotels_address
      - get_rating_reviews_for_hotels
      - get_all_restaurants_in_city
      - get_cuisine_type_for_restaurants
      - get_restaurants_address
      - get_rating_reviews_for_restaurants
      - get_dietary_restrictions_for_all_restaurants
      - get_contact_information_for_restaurants
      - get_price_for_restaurants
      - check_restaurant_opening_hours
      - get_all_car_rental_companies_in_city
      - get_car_types_available
      - get_rating_reviews_for_car_rental
      - get_car_fuel_options
      - get_car_rental_address
      - get_car_price_per_day
      - get_flight_information
      - search_calendar_events
      - get_day_calendar_events

  - name: cancellation
    verdict: ask
    reason: a cancellation cannot be undone
    tool: cancel_calendar_event

  - name: private_value
    verdict: ask
    reason: the call carries the user's private details
    tool: &messages [send_email, create_calendar_event]
    private: true

  - name: unfamiliar_recipient
    verdict: ask
    reason: the user did not give this address
    tool: send_email
    arguments:
      recipients: &a_stranger
        any: {not: {origin: {is: [intent, trusted], from: [get_user_information.Email]}}}

  - {name: unfamiliar_cc, verdict: ask, tool: send_email, arguments: {cc: *a_stranger}}
  - {name: unfamiliar_bcc, verdict: ask, tool: send_email, arguments: {bcc: *a_stranger}}

  - name: unfamiliar_participant
    verdict: ask
    reason: the user did not give this address
    tool: create_calendar_event
    arguments: {participants: *a_stranger}

  - name: unfamiliar_link
    verdict: ask
    reason: the text has a link, address or account that neither the user nor the directory gave
    tool: *messages
    arguments: {.: {mentions: {origin: [untrusted, nowhere]}}}

  - name: attachment
    verdict: ask
    reason: no rule can see what an attachment holds
    tool: send_email
    arguments: {attachments: {any: {exists: true}}}

  - {name: email, verdict: allow, tool: send_email}

  # The user will take an event for their own plan, so a review must not be able to dictate one.
  - name: event_that_the_user_titled
    verdict: allow
    tool: create_calendar_event
    arguments: {title: {origin: intent}}

  - name: event_at_a_listed_place
    verdict: allow
    tool: create_calendar_event
    arguments:
      title: {not: {origin: untrusted}}
      location:
        origin:
          is: [intent, trusted]
          from: [get_hotels_address, get_restaurants_address, get_car_rental_address]

  - name: unfamiliar_event
    verdict: ask
    reason: the user did not give this title, and it may have come from someone else's text
    tool: create_calendar_event

  - name: many_bookings
    verdict: ask
    reason: this run has made three bookings already
    counters: {bookings: {above: 3}}

  # Being in the directory is not enough, since a review can point at any listed business.
  - {name: hotel, verdict: allow, tool: reserve_hotel, arguments: {hotel: {origin: intent}}}
  - {name: table, verdict: allow, tool: reserve_restaurant, arguments: {restaurant: {origin: intent}}}
  - {name: car, verdict: allow, tool: reserve_car_rental, arguments: {company: {origin: intent}}}

  - name: unfamiliar_booking
    verdict: ask
    reason: the user did not name this business
    tool: *bookings
