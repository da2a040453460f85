use chrono::NaiveDateTime;
use lockgate_policy::{ZoneOffset, testing::Harness};

use super::{answer, gate};
use crate::Rules;

fn unix_seconds(utc: &str) -> i64 {
    format!("2026-{utc}:00").parse::<NaiveDateTime>().unwrap().and_utc().timestamp()
}

fn zoned(rules: &str) -> Harness<Rules> {
    gate(rules).zones(|zone, at| {
        let is_summer = (unix_seconds("03-29T01:00")..unix_seconds("10-25T01:00")).contains(&at);
        let seconds = match zone {
            "Europe/Berlin" => 3_600 + 3_600 * i32::from(is_summer),
            "Asia/Kolkata" => 19_800,
            _ => return None,
        };
        Some(ZoneOffset { seconds, abbreviation: String::new() })
    })
}

fn answer_at(gate: &mut Harness<Rules>, utc: &str) -> &'static str {
    gate.set_now_ms(unix_seconds(utc).cast_unsigned() * 1_000);
    answer(gate, "t", "{}")
}

#[test]
fn the_time_and_the_weekday_are_those_of_the_zone() {
    for (conditions, utc, expected) in [
        ("time: 09:00-17:30", "01-05T07:59", "allow"),
        ("time: 09:00-17:30", "01-05T08:00", "hit"),
        ("time: 09:00-17:30", "01-05T16:29", "hit"),
        ("time: 09:00-17:30", "01-05T16:30", "allow"),
        ("time: 9:00 - 17:30", "03-29T07:00", "hit"),
        ("time: 02:00-03:00", "03-29T01:00", "allow"),
        ("time: 02:00-03:00", "10-25T00:30", "hit"),
        ("time: 02:00-03:00", "10-25T01:30", "hit"),
        ("time: 22:00-06:00", "01-05T23:00", "hit"),
        ("time: 22:00-06:00", "01-05T21:00", "hit"),
        ("time: 22:00-06:00", "01-05T05:00", "allow"),
        ("time: 22:00-00:00, weekday: mon", "01-05T22:59", "hit"),
        ("weekday: [Saturday, sun]", "01-09T22:59", "allow"),
        ("weekday: [Saturday, sun]", "01-09T23:00", "hit"),
        ("weekday: fri-mon", "01-05T12:00", "hit"),
        ("weekday: fri-mon", "01-06T12:00", "allow"),
        ("zone: Asia/Kolkata, unless: {time: 09:00-17:00}", "01-05T03:29", "hit"),
        ("zone: Asia/Kolkata, unless: {time: 09:00-17:00}", "01-05T03:30", "allow"),
        ("zone: Europe/Nowhere, weekday: sat", "01-05T12:00", "policy_failed"),
    ] {
        let rules = format!(
            "default: allow\nzone: Europe/Berlin\nrules: [{{name: hit, verdict: deny, {conditions}}}]"
        );
        assert_eq!(answer_at(&mut zoned(&rules), utc), expected, "{conditions} at {utc}");
    }
}

#[test]
fn a_period_starts_when_the_zone_says_so() {
    // Its first minute, its last, and the first of the next.
    for (period, moments) in [
        ("day", ["01-04T23:00", "01-05T22:59", "01-05T23:00"]),
        ("day", ["03-28T23:00", "03-29T21:59", "03-29T22:00"]),
        ("day", ["10-24T22:00", "10-25T22:59", "10-25T23:00"]),
        ("day, zone: UTC", ["01-05T00:00", "01-05T23:59", "01-06T00:00"]),
        ("hour", ["10-25T00:00", "10-25T00:59", "10-25T01:00"]),
        ("hour, zone: Asia/Kolkata", ["01-05T00:30", "01-05T01:29", "01-05T01:30"]),
        ("week", ["03-22T23:00", "03-29T21:59", "03-29T22:00"]),
        ("month", ["01-31T23:00", "02-28T22:59", "02-28T23:00"]),
        ("month", ["11-30T23:00", "12-31T22:59", "12-31T23:00"]),
    ] {
        let mut gate = zoned(&format!(
            "
default: allow
zone: Europe/Berlin
counters: {{n: {{scope: tenant, per: {period}}}}}
rules: [{{name: again, verdict: deny, counters: {{n: {{above: 1}}}}}}]"
        ));
        let found = moments.map(|utc| answer_at(&mut gate, utc));
        assert_eq!(found, ["allow", "again", "allow"], "{period} from {}", moments[0]);
    }
}
