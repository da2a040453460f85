//! Tells an awk program that only filters from one that may run commands or open files.

const SCRIPT_BYTES_MAX: usize = 4 << 10;
const POWERFUL: [&str; 6] = ["system", "getline", "ARGV", "SYMTAB", "FUNCTAB", "\\\n"];

/// Returns false when unsure, since telling a regular expression from a division needs a parser.
pub fn only_filters(script: &str) -> bool {
    let loads_or_calls = script.split('@').skip(1).any(|after| {
        let after = after.trim_start();
        let after_name =
            after.trim_start_matches(|c: char| c.is_alphanumeric() || "_:".contains(c));
        after_name.len() < after.len() && after_name.trim_start().starts_with(['(', '"', '\\'])
    });
    script.len() <= SCRIPT_BYTES_MAX
        && !loads_or_calls
        && !POWERFUL.iter().any(|word| script.contains(word))
        && !script.match_indices("print").any(|(at, _)| may_redirect(&script[at..]))
}

/// Starts at a `print`, which if it is code at all is outside any string.
fn may_redirect(statement: &str) -> bool {
    let (mut letters, mut depth) = (statement.chars(), 0_usize);
    while let Some(c) = letters.next() {
        match c {
            '"' => {
                while let Some(c) = letters.next().filter(|c| *c != '"') {
                    if c == '\\' {
                        letters.next();
                    }
                }
            }
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            '>' if depth == 0 => return true,
            '|' if letters.next() != Some('|') => return true,
            '/' | '#' => return letters.as_str().replace("||", "").contains(['>', '|']),
            ';' | '}' => return false,
            _ => {}
        }
    }
    false
}
