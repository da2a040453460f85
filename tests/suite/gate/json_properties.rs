//! Seeded property tests of the JSON that the gate reads.

use lockgate_gate::json::{self, JsonError};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::Value;

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 2_000,
        ..Config::default()
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((any::<String>(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_value_survives_any_layout(value in any_value()) {
        prop_assert_eq!(&json::parse(&format!("{value:#}"), 64).unwrap(), &value);
        prop_assert_eq!(&json::parse(&json::canonical(&value), 64).unwrap(), &value);
    }

    #[test]
    fn the_parser_accepts_what_serde_json_does(text in r#"[\[\]{}",:\\u01e.+\- é]{0,9}|-?[01.e+]{1,6}"#) {
        match json::parse(&text, 64) {
            Err(JsonError::DuplicateKey { .. } | JsonError::Number { .. }) => {}
            ours => prop_assert_eq!(ours.is_ok(), text.parse::<Value>().is_ok()),
        }
    }

    #[test]
    fn respelling_keeps_a_numbers_value(digits in any::<i64>(), exponent in -300..280_i32, zeros in 0..5_usize) {
        prop_assume!(digits != 0);
        let plain = format!("{digits}e{exponent}");
        let padded = format!("{digits}{}.0E{}", "0".repeat(zeros), exponent - zeros as i32);
        let respelled = json::canonical(&json::parse(&plain, 1).unwrap());
        prop_assert_eq!(&json::canonical(&json::parse(&padded, 1).unwrap()), &respelled);
        prop_assert_eq!(respelled.parse::<f64>().unwrap(), plain.parse::<f64>().unwrap());
    }
}
