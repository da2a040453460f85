//! Whatever parses has one spelling, which parses to the same value.

#![no_main]

use lockgate_gate::json::{canonical, parse};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(value) = parse(text, 64) {
        assert_eq!(parse(&canonical(&value), 64), Ok(value));
    }
});
