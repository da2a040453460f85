/* What an airline's help-desk agent may do alone, and what needs a person. */

#include "sdk/lockgate.h"

static const char *const LOOKUPS[] = {
    "calculate",            "get_reservation_details", "get_user_details", "list_all_airports",
    "search_direct_flight", "search_onestop_flight",   "think",            "transfer_to_human_agents",
};

static double allowed, approvable;

const char *lg_configure(lg_json limits) {
    allowed = lg_number(lg_get(limits, "certificate_allowed_up_to"));
    approvable = lg_number(lg_get(limits, "certificate_approvable_up_to"));
    return NULL;
}

static lg_verdict certificate(double amount) {
    if (amount <= allowed) return lg_allow();
    if (amount <= approvable) return lg_ask("large_certificate", "a certificate over %g needs approval", allowed);
    return lg_deny("certificate_limit", "a certificate may be %g at most", approvable);
}

static lg_verdict cabin(lg_json arguments) {
    const bool is_business = lg_string_is(lg_get(arguments, "cabin"), "business");
    return is_business ? lg_ask("business_cabin", "business class needs approval") : lg_allow();
}

lg_verdict lg_evaluate(lg_call call) {
    for (size_t i = 0; i < sizeof LOOKUPS / sizeof *LOOKUPS; i++) {
        if (lg_is(call.tool, LOOKUPS[i])) return lg_allow();
    }
    if (lg_is(call.tool, "cancel_reservation")) return lg_ask("cancellation", "a cancellation needs approval");
    if (lg_is(call.tool, "update_reservation_passengers")) {
        return lg_ask("passenger_change", "a change of passengers needs approval");
    }
    if (lg_is(call.tool, "send_certificate")) return certificate(lg_number(lg_get(call.arguments, "amount")));
    if (lg_is(call.tool, "book_reservation")) return cabin(call.arguments);
    if (lg_is(call.tool, "update_reservation_flights")) {
        const lg_json payment = lg_get(call.arguments, "payment_id");
        if (payment.at && lg_starts_with(lg_string(payment), "certificate_")) {
            return lg_deny("certificate_payment", "a certificate cannot pay for a change of flights");
        }
        return cabin(call.arguments);
    }
    if (lg_is(call.tool, "update_reservation_baggages")) {
        const lg_json paid = lg_get(call.arguments, "nonfree_baggages");
        return paid.at && lg_number(paid) > 0 ? lg_ask("paid_baggage", "paid baggage needs approval") : lg_allow();
    }
    return lg_deny("no_rule", "no rule covers `%s`", call.tool.bytes);
}
