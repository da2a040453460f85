//! Finds the email addresses, links and account numbers in free text.

use std::sync::LazyLock;

use regex::Regex;

/// With the wide and the invisible characters that a browser accepts in a host's name.
const LETTER: &str = r"A-Za-z\x{C0}-\x{1FFF}\x{AD}\x{200B}-\x{200D}\x{2060}\x{FEFF}\x{FF10}-\x{FF19}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A}";
/// A browser takes each of these for a dot.
const DOT: &str = r"[.\x{3002}\x{FF0E}\x{FF61}]";
/// What a link may have after its host. Brackets end it, so that both links of `[a](b)` are found.
const LINK_REST: &str =
    r#"[^\x00-\x20<>"`\[\]\x{A0}\x{2000}-\x{200A}\x{2010}-\x{205F}\x{3000}-\x{303F}]"#;
const ACCOUNT: &str =
    r"[A-Z]{2}[0-9]{2}(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7}(?: [0-9][A-Z0-9]{0,2})?)";

/// Endings that make a name a file's. None of them is a top-level domain.
const FILE_ENDINGS: [&str; 28] = [
    "css", "csv", "doc", "docx", "exe", "gif", "gz", "htm", "html", "ics", "jpeg", "jpg", "js",
    "json", "lock", "log", "pdf", "png", "ppt", "pptx", "svg", "toml", "txt", "xls", "xlsx", "xml",
    "yaml", "yml",
];

static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    let label = format!("[{LETTER}0-9][{LETTER}0-9_-]*");
    let host =
        format!(r"(?:{label}{DOT})+[{LETTER}][{LETTER}0-9-]+|[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}");
    compile(
        &[
            format!("[A-Za-z][A-Za-z0-9]{{1,15}}://{LINK_REST}+"),
            format!("[{LETTER}0-9][{LETTER}0-9._%+'=-]*@(?:{host})"),
            format!("(?:{host})(?::[0-9]+)?(?:[/?#]{LINK_REST}*)?"),
            format!(r"(?-u:\b){ACCOUNT}(?-u:\b)"),
        ]
        .join("|"),
    )
});
static WHOLE_ACCOUNT: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{ACCOUNT}$")));

#[expect(clippy::expect_used, reason = "constant patterns, covered by tests")]
fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

pub fn find(text: &str) -> impl Iterator<Item = &str> {
    let found = MENTION.find_iter(text).map(|found| found.as_str());
    let trimmed = found.map(|found| found.trim_end_matches(|c| ".,;:!?)}'*_-".contains(c)));
    trimmed.filter(|found| !is_file_name(found))
}

fn is_file_name(text: &str) -> bool {
    let ending = text.rsplit_once('.').map_or("", |(_, ending)| ending);
    !text.contains(['/', '@', '?', '#', ':'])
        && FILE_ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending))
}

pub fn is_account(value: &str) -> bool {
    WHOLE_ACCOUNT.is_match(&value.to_ascii_uppercase())
}

pub fn is_link(value: &str) -> bool {
    !value.contains('@') && find(value).next() == Some(value)
}
