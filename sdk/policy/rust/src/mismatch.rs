//! Words serde's errors for a policy's author: which key, and what it should have been.

use std::fmt::Write;

/// Such as "`items[1].price`: invalid type: null, expected a string".
pub(crate) fn explain(json: &[u8], error: &serde_json::Error) -> String {
    let whole = error.to_string();
    let problem = whole.rsplit_once(" at line ").map_or(&*whole, |(problem, _)| problem);
    if !error.is_data() {
        return problem.into();
    }
    let lines_before = json.split(|byte| *byte == b'\n').take(error.line().saturating_sub(1));
    let end = lines_before.map(|line| line.len() + 1).sum::<usize>() + error.column();
    let mut read = json.get(..end).unwrap_or(json).trim_ascii_end();
    // serde may have gone one mark past the value. A missing field belongs to the whole object.
    if let [before @ .., b',' | b']' | b'}'] = read
        && !problem.starts_with("missing field")
    {
        read = before;
    }
    let problem = match problem.rsplit_once(", expected ") {
        Some((found, wanted @ ("u8" | "u16" | "u32" | "u64" | "u128" | "usize"))) => {
            format!("{found}, expected a whole number of 0 or more ({wanted})")
        }
        Some((found, wanted @ ("i8" | "i16" | "i32" | "i64" | "i128" | "isize"))) => {
            format!("{found}, expected a whole number ({wanted})")
        }
        Some((found, "f32" | "f64")) => format!("{found}, expected a number"),
        _ => problem.into(),
    };
    match path_at_end(read) {
        path if path.is_empty() => problem,
        path => format!("`{path}`: {problem}"),
    }
}

enum Step<'a> {
    Key(Option<&'a [u8]>),
    Index(usize),
}

/// Of the value that this start of a JSON text ends in.
fn path_at_end(json: &[u8]) -> String {
    let (mut steps, mut at) = (Vec::new(), 0);
    while let Some(byte) = json.get(at) {
        at += 1;
        match (byte, steps.last_mut()) {
            (b'{', _) => steps.push(Step::Key(None)),
            (b'[', _) => steps.push(Step::Index(0)),
            (b'}' | b']', _) => drop(steps.pop()),
            (b',', Some(Step::Index(index))) => *index += 1,
            (b',', Some(Step::Key(key))) => *key = None,
            (b'"', step) => {
                let start = at;
                while let Some(byte) = json.get(at).filter(|byte| **byte != b'"') {
                    at += if *byte == b'\\' { 2 } else { 1 };
                }
                if let Some(Step::Key(key @ None)) = step {
                    *key = json.get(start..at);
                }
                at += 1;
            }
            _ => {}
        }
    }
    let mut path = String::new();
    for step in steps {
        let _ = match step {
            Step::Key(None) => Ok(()),
            Step::Key(Some(key)) => {
                let dot = if path.is_empty() { "" } else { "." };
                write!(path, "{dot}{}", std::str::from_utf8(key).unwrap_or_default())
            }
            Step::Index(index) => write!(path, "[{index}]"),
        };
    }
    path
}
