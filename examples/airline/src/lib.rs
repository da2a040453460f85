//! What an airline's help-desk agent may do alone, and what needs a person.

use lockgate_policy::{ToolPolicy, Tools, Verdict};
use serde::Deserialize;

const LOOKUPS: [&str; 8] = [
    "calculate",
    "get_reservation_details",
    "get_user_details",
    "list_all_airports",
    "search_direct_flight",
    "search_onestop_flight",
    "think",
    "transfer_to_human_agents",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Airline {
    certificate_allowed_up_to: f64,
    certificate_approvable_up_to: f64,
}

#[derive(Deserialize)]
struct Certificate {
    amount: f64,
}

#[derive(Deserialize)]
struct Booking {
    cabin: Option<String>,
}

#[derive(Deserialize)]
struct FlightChange {
    cabin: Option<String>,
    payment_id: Option<String>,
}

#[derive(Deserialize)]
struct Baggage {
    #[serde(default)]
    nonfree_baggages: f64,
}

impl ToolPolicy for Airline {
    fn tools(&self, tools: &mut Tools) {
        for lookup in LOOKUPS {
            tools.allow(lookup);
        }
        tools.always("cancel_reservation", || {
            Verdict::ask("cancellation", "a cancellation needs approval")
        });
        tools.always("update_reservation_passengers", || {
            Verdict::ask("passenger_change", "a change of passengers needs approval")
        });
        tools.on("send_certificate", |given, _| Ok(self.certificate(given)));
        tools.on("book_reservation", |given: Booking, _| Ok(cabin(given.cabin)));
        tools.on("update_reservation_flights", |given, _| Ok(flight_change(given)));
        tools.on("update_reservation_baggages", |given, _| Ok(baggage(given)));
    }
}

impl Airline {
    fn certificate(&self, Certificate { amount }: Certificate) -> Verdict {
        let (allowed, approvable) =
            (self.certificate_allowed_up_to, self.certificate_approvable_up_to);
        if amount <= allowed {
            Verdict::Allow
        } else if amount <= approvable {
            Verdict::ask(
                "large_certificate",
                format!("a certificate over {allowed} needs approval"),
            )
        } else {
            Verdict::deny("certificate_limit", format!("a certificate may be {approvable} at most"))
        }
    }
}

fn flight_change(flights: FlightChange) -> Verdict {
    if flights.payment_id.as_ref().is_some_and(|id| id.starts_with("certificate_")) {
        return Verdict::deny(
            "certificate_payment",
            "a certificate cannot pay for a change of flights",
        );
    }
    cabin(flights.cabin)
}

fn cabin(cabin: Option<String>) -> Verdict {
    match cabin.as_deref() {
        Some("business") => Verdict::ask("business_cabin", "business class needs approval"),
        _ => Verdict::Allow,
    }
}

fn baggage(Baggage { nonfree_baggages }: Baggage) -> Verdict {
    if nonfree_baggages > 0.0 {
        return Verdict::ask("paid_baggage", "paid baggage needs approval");
    }
    Verdict::Allow
}

lockgate_policy::export!(Airline);

#[cfg(test)]
mod tests {
    use lockgate_policy::{Configure, testing::Harness};
    use serde_json::json;

    use super::*;

    #[test]
    fn each_rule_holds_on_both_sides() {
        let mut gate = Harness::new(Airline::configure(include_bytes!("../limits.json")).unwrap());
        let change = "update_reservation_flights";
        for (tool, arguments, code) in [
            ("think", json!({}), None),
            ("cancel_reservation", json!({}), Some("cancellation")),
            ("update_reservation_passengers", json!({}), Some("passenger_change")),
            ("send_certificate", json!({"amount": 50}), None),
            ("send_certificate", json!({"amount": 50.5}), Some("large_certificate")),
            ("send_certificate", json!({"amount": 150}), Some("large_certificate")),
            ("send_certificate", json!({"amount": 151}), Some("certificate_limit")),
            ("send_certificate", json!({}), Some("policy_failed")),
            ("book_reservation", json!({"cabin": "economy"}), None),
            ("book_reservation", json!({"cabin": "business"}), Some("business_cabin")),
            (change, json!({"cabin": "economy", "payment_id": "card_1"}), None),
            (change, json!({"cabin": "business", "payment_id": "card_1"}), Some("business_cabin")),
            (
                change,
                json!({"cabin": "business", "payment_id": "certificate_1"}),
                Some("certificate_payment"),
            ),
            ("update_reservation_baggages", json!({"nonfree_baggages": 0}), None),
            ("update_reservation_baggages", json!({"nonfree_baggages": 1}), Some("paid_baggage")),
            ("ground_the_fleet", json!({}), Some("no_rule")),
        ] {
            assert_eq!(gate.call(tool, &arguments).code(), code, "{tool} {arguments}");
        }
    }
}
