/* What an airline's help-desk agent may do alone, and what needs a person. */

#include "sdk/lockgate.h"

static lg_decimal allowed, approvable;

const char *lg_configure(lg_json limits) {
    allowed = lg_decimal_of(lg_get(limits, "certificate_allowed_up_to"));
    approvable = lg_decimal_of(lg_get(limits, "certificate_approvable_up_to"));
    return NULL;
}

LG_TOOL("calculate") { return lg_allow(); }
LG_TOOL("get_reservation_details") { return lg_allow(); }
LG_TOOL("get_user_details") { return lg_allow(); }
LG_TOOL("list_all_airports") { return lg_allow(); }
LG_TOOL("search_direct_flight") { return lg_allow(); }
LG_TOOL("search_onestop_flight") { return lg_allow(); }
LG_TOOL("think") { return lg_allow(); }
LG_TOOL("transfer_to_human_agents") { return lg_allow(); }

LG_TOOL("cancel_reservation") { return lg_ask("cancellation", "a cancellation needs approval"); }
LG_TOOL("update_reservation_passengers") { return lg_ask("passenger_change", "a change of passengers needs approval"); }

LG_TOOL("send_certificate", (lg_decimal, amount)) {
    if (lg_compare(amount, allowed) <= 0) return lg_allow();
    if (lg_compare(amount, approvable) <= 0) {
        return lg_ask("large_certificate", "a certificate over %s needs approval", lg_decimal_text(allowed));
    }
    return lg_deny("certificate_limit", "a certificate may be %s at most", lg_decimal_text(approvable));
}

static lg_verdict check_cabin(lg_json cabin) {
    return lg_string_is(cabin, "business") ? lg_ask("business_cabin", "business class needs approval") : lg_allow();
}

LG_TOOL("book_reservation", (lg_json, cabin)) { return check_cabin(cabin); }

LG_TOOL("update_reservation_flights", (lg_json, cabin), (lg_json, payment_id)) {
    if (payment_id.at && lg_starts_with(lg_string(payment_id), "certificate_")) {
        return lg_deny("certificate_payment", "a certificate cannot pay for a change of flights");
    }
    return check_cabin(cabin);
}

LG_TOOL("update_reservation_baggages", (lg_json, paid, "nonfree_baggages")) {
    return paid.at && lg_number(paid) > 0 ? lg_ask("paid_baggage", "paid baggage needs approval") : lg_allow();
}
