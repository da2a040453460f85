//! Finds the email addresses, links and account numbers in free text.

use std::sync::LazyLock;

use regex::Regex;

/// With the wide and the invisible characters that a browser accepts in a host's name.
const LETTER: &str = r"A-Za-z\x{C0}-\x{1FFF}\x{AD}\x{200B}-\x{200D}\x{2060}\x{FEFF}\x{FF10}-\x{FF19}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A}";
/// After an `@`, a name may be in a script that is written without spaces.
const ANY_LABEL: &str = r"[A-Za-z0-9\x{C0}-\x{1FFF}\x{3040}-\x{D7AF}-]+";
/// A browser takes each of these for a dot.
const DOT: &str = r"[.\x{3002}\x{FF0E}\x{FF61}]";
/// What a link may have after its host. Brackets end it, so that both links of `[a](b)` are found.
const LINK_REST: &str =
    r#"[^\x00-\x20<>"`|\[\]\x{A0}\x{2000}-\x{200A}\x{2010}-\x{205F}\x{3000}-\x{303F}]"#;
/// An IBAN's shape, compact or in groups. The last group has a digit, or it could be the next word.
const ACCOUNT: &str = r"[A-Za-z]{2}[0-9]{2}(?:[A-Za-z0-9]{11,30}|(?:[ \x{A0}\x{202F}-][A-Za-z0-9]{4}){2,7}[ \x{A0}\x{202F}-][A-Za-z]{0,3}[0-9][A-Za-z0-9]{0,3})";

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
            format!(
                r"[A-Za-z][A-Za-z0-9]{{1,15}}://(?:\[[0-9A-Fa-f:.]+\]|{LINK_REST}){LINK_REST}*"
            ),
            format!(
                "[{LETTER}0-9][{LETTER}0-9._%+'=-]*@(?:{host}|(?:{ANY_LABEL}{DOT})+{ANY_LABEL})"
            ),
            format!("(?:{host})(?::[0-9]+)?(?:[/?#]{LINK_REST}*)?"),
            ACCOUNT.into(),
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
    MENTION.find_iter(text).filter_map(|found| {
        let (before, after) = (&text[..found.start()], &text[found.end()..]);
        let found = found.as_str();
        if WHOLE_ACCOUNT.is_match(found) {
            let is_in_a_word = before.ends_with(|c: char| c.is_ascii_alphanumeric())
                || after.starts_with(|c: char| c.is_ascii_alphanumeric());
            return (!is_in_a_word && !is_other_code(found)).then_some(found);
        }
        // A final `_` is a link's own, unless it closes Markdown's emphasis.
        let ends_sentence = |c| ".,;:!?)}'*".contains(c) || (c == '_' && before.ends_with('_'));
        Some(found.trim_end_matches(ends_sentence)).filter(|found| !is_file_name(found))
    })
}

/// A hash or a phrase can have an account's shape, but not its capitals or its many digits.
fn is_other_code(text: &str) -> bool {
    const HASH_DIGITS: usize = 32;
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    text.contains(|c: char| c.is_ascii_lowercase())
        && (digits < 12
            || (text.len() == HASH_DIGITS && text.bytes().all(|b| b.is_ascii_hexdigit())))
}

fn is_file_name(text: &str) -> bool {
    let ending = text.rsplit_once('.').map_or("", |(_, ending)| ending);
    !text.contains(['/', '@', '?', '#', ':'])
        && FILE_ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending))
}

pub fn is_account(value: &str) -> bool {
    WHOLE_ACCOUNT.is_match(value)
}

pub fn is_link(value: &str) -> bool {
    !value.contains('@') && find(value).next() == Some(value)
}
