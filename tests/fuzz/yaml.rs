//! No file may panic or swell without bound, and each refusal names a line.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = lockgate_yaml::parse(text).and_then(|root| root.json()) {
        assert!(error.line > 0, "{error}");
    }
});
