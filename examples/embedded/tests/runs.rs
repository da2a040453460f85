use std::process::Command;

#[test]
fn it_allows_asks_and_denies() {
    let output = Command::new(env!("CARGO_BIN_EXE_embedded")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let expected = "refunded 40\napproving a refund of 250 to c-17\nrefunded 250\n\
                    did not refund 400: c-17 has 210 left today\n";
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}
