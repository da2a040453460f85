//! Reads a sed script for the files that it opens.

use crate::Access;

/// `None` if the script runs a command, or cannot be read.
pub fn files(script: &str) -> Option<Vec<(&str, Access)>> {
    let (mut rest, mut files) = (script, Vec::new());
    loop {
        rest = address(rest.trim_start_matches(|c: char| c.is_whitespace() || c == ';'))?;
        if let Some(second) = rest.strip_prefix(',') {
            rest = address(second.trim_start())?;
        }
        let mut letters = rest.trim_start_matches([' ', '!']).chars();
        let Some(mut command) = letters.next() else { return Some(files) };
        rest = letters.as_str();
        if matches!(command, 's' | 'y') {
            let delimiter = letters.next()?;
            rest = delimited(letters.as_str(), delimiter, command == 's')?;
            rest = delimited(rest, delimiter, false)?;
            rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "gpiImM ".contains(c));
            // Whatever follows is read as a command: `w` and `e` mean the same either way.
            command = '=';
        }
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        rest = match command {
            'r' | 'R' | 'w' | 'W' => {
                let access =
                    if matches!(command, 'r' | 'R') { Access::Read } else { Access::Write };
                files.push((line.trim_start(), access));
                after
            }
            '#' => after,
            'a' | 'i' | 'c' => after_text(rest)?,
            // Seds differ on where a label ends, so it must be plain.
            ':' | 'b' | 't' | 'T' => {
                let label = rest.trim_start_matches(' ');
                let after = label.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
                let after = after.trim_start_matches(' ');
                (after.is_empty() || after.starts_with([';', '\n', '}'])).then_some(after)?
            }
            'q' | 'Q' | 'l' => rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' '),
            _ if "{}=dDgGhHnNpPxzF".contains(command) => rest,
            _ => return None,
        };
    }
}

fn address(text: &str) -> Option<&str> {
    let mut letters = text.chars();
    let rest = match letters.next() {
        Some('/') => delimited(letters.as_str(), '/', true)?.trim_start_matches(['I', 'M']),
        Some('\\') => {
            let delimiter = letters.next()?;
            delimited(letters.as_str(), delimiter, true)?.trim_start_matches(['I', 'M'])
        }
        _ => text.trim_start_matches(|c: char| c.is_ascii_digit() || "$~+".contains(c)),
    };
    Some(rest.trim_start_matches(' '))
}

/// What follows the closing delimiter. In a regular expression, one in brackets does not close.
fn delimited(text: &str, delimiter: char, is_regex: bool) -> Option<&str> {
    if "\\\n[]".contains(delimiter) || !delimiter.is_ascii() {
        return None;
    }
    let mut letters = text.chars();
    loop {
        match letters.next()? {
            '\\' => drop(letters.next()?),
            '\n' => return None,
            '[' if is_regex => letters = after_brackets(letters.as_str())?.chars(),
            c if c == delimiter => return Some(letters.as_str()),
            _ => {}
        }
    }
}

fn after_brackets(text: &str) -> Option<&str> {
    let text = text.strip_prefix('^').unwrap_or(text);
    let mut rest = text.strip_prefix(']').unwrap_or(text);
    loop {
        let (before, after) = rest.split_at(rest.find(['[', ']', '\n'])?);
        // Older seds let a backslash escape here too.
        rest = match after.as_bytes() {
            [b']', ..] => {
                return (!before.ends_with('\\') || before.ends_with("\\\\")).then(|| &after[1..]);
            }
            [b'[', b':', ..] => after[2..]
                .trim_start_matches(|c: char| c.is_ascii_alphabetic())
                .strip_prefix(":]")?,
            [b'[', b'.' | b'=', ..] | [b'\n', ..] => return None,
            _ => &after[1..],
        };
    }
}

/// Text runs to the first line that does not end in a backslash. The next `-e` would continue
/// one that ends the script, and be read differently from how it looks.
fn after_text(text: &str) -> Option<&str> {
    let mut letters = text.chars();
    loop {
        match letters.next() {
            Some('\\') => drop(letters.next()?),
            Some('\n') | None => return Some(letters.as_str()),
            Some(_) => {}
        }
    }
}
