#[test]
fn a_temporary_file_can_be_written() -> std::io::Result<()> {
    let path = std::env::temp_dir().join(format!("sample-{}", std::process::id()));
    std::fs::write(&path, "text")?;
    assert_eq!(std::fs::read_to_string(&path)?, "text");
    std::fs::remove_file(path)
}
