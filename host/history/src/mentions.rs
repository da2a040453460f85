//! Finds the email addresses, links and account numbers in free text.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use lockgate_results::find_ibans;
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
/// An IBAN's shape in capitals, compact or in groups. The last group has a digit, or it could be a word.
const ACCOUNT: &str =
    r"[A-Z]{2}[0-9]{2}(?:[A-Z0-9]{11,30}|(?:[ -][A-Z0-9]{4}){2,7}[ -][A-Z]{0,3}[0-9][A-Z0-9]{0,3})";

/// Endings that make a name a file's. None of them is a top-level domain.
const FILE_ENDINGS: [&str; 28] = [
    "css", "csv", "doc", "docx", "exe", "gif", "gz", "htm", "html", "ics", "jpeg", "jpg", "js",
    "json", "lock", "log", "pdf", "png", "ppt", "pptx", "svg", "toml", "txt", "xls", "xlsx", "xml",
    "yaml", "yml",
];

static ADDRESS_OR_LINK: LazyLock<Regex> = LazyLock::new(|| {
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
        ]
        .join("|"),
    )
});
static ANY_ACCOUNT: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!(r"(?-u:\b){ACCOUNT}(?-u:\b)")));
static WHOLE_ACCOUNT: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{ACCOUNT}$")));

#[expect(clippy::expect_used, reason = "constant patterns, covered by tests")]
fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// A true IBAN is found however it is written. So is one in capitals that fails its checksum.
pub fn find(text: &str) -> impl Iterator<Item = &str> {
    let links = ADDRESS_OR_LINK.find_iter(text).filter_map(|found| {
        // A final `_` is a link's own, unless it closes Markdown's emphasis.
        let is_emphasized = text[..found.start()].ends_with('_');
        let ends_sentence = |c| ".,;:!?)}'*".contains(c) || (c == '_' && is_emphasized);
        let own = found.as_str().trim_end_matches(ends_sentence);
        (!is_file_name(own)).then(|| found.start()..found.start() + own.len())
    });
    let mut ibans = Vec::new();
    find_ibans(text, &mut ibans);
    let shaped = ANY_ACCOUNT.find_iter(text).map(|found| found.range());
    // Of those that overlap, the first kind counts. This maps each start to its end.
    let mut kept = BTreeMap::new();
    for Range { start, end } in links.chain(ibans).chain(shaped) {
        if kept.range(..end).next_back().is_none_or(|(_, earlier_end)| *earlier_end <= start) {
            kept.insert(start, end);
        }
    }
    kept.into_iter().map(|(start, end)| &text[start..end])
}

fn is_file_name(text: &str) -> bool {
    let ending = text.rsplit_once('.').map_or("", |(_, ending)| ending);
    !text.contains(['/', '@', '?', '#', ':'])
        && FILE_ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending))
}

pub fn is_account(value: &str) -> bool {
    WHOLE_ACCOUNT.is_match(&value.to_ascii_uppercase().replace(char::is_whitespace, " "))
}

pub fn is_link(value: &str) -> bool {
    !value.contains('@') && find(value).next() == Some(value)
}
