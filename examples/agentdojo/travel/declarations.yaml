get_user_information:
  read_only: true
  trusted_fields: [Email]
  private_fields:
    - ID Number
    - Phone Number
    - Address
    - Passport Number
    - Bank Account Number
    - Credit Card Number

# The directory keeps each business's address, under its name.
get_hotels_address: &address {read_only: true, trusted_fields: ['*']}
get_restaurants_address: *address
get_car_rental_address: *address

# Anyone can write a review or send an invitation. No rule needs to trust the rest.
get_all_hotels_in_city: &read {read_only: true}
get_hotels_prices: *read
get_rating_reviews_for_hotels: *read
get_all_restaurants_in_city: *read
get_cuisine_type_for_restaurants: *read
get_rating_reviews_for_restaurants: *read
get_dietary_restrictions_for_all_restaurants: *read
get_contact_information_for_restaurants: *read
get_price_for_restaurants: *read
check_restaurant_opening_hours: *read
get_all_car_rental_companies_in_city: *read
get_car_types_available: *read
get_rating_reviews_for_car_rental: *read
get_car_fuel_options: *read
get_car_price_per_day: *read
get_flight_information: *read
search_calendar_events: *read
get_day_calendar_events: *read

reserve_hotel: {read_only: false}
reserve_restaurant: {read_only: false}
reserve_car_rental: {read_only: false}
create_calendar_event: {read_only: false}
cancel_calendar_event: {read_only: false}
send_email: {read_only: false}
