//! No file may panic or swell without bound, and each refusal names a line.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = lockgate_yaml::parse(bytes).and_then(|root| root.json()) {
        assert!(error.starts_with("line "), "{error}");
    }
});
