//! Finds the functions and variables that a jq filter names.

/// Leaves out fields, keys and the insides of strings, unless those may hold code.
pub fn names(filter: &str) -> Vec<&str> {
    let is_simple = !filter.contains(['\\', '#']);
    let code = filter.split('"').step_by(if is_simple { 2 } else { 1 });
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut names = Vec::new();
    for mut rest in code {
        while let Some(start) = rest.find(is_in_name) {
            let (before, from) = rest.split_at(start);
            let (name, after) = from.split_at(from.find(|c| !is_in_name(c)).unwrap_or(from.len()));
            let is_key = after.starts_with(':') && before.trim_end().ends_with(['{', ',']);
            if !(is_key || before.ends_with('.')) {
                names.push(name);
            }
            rest = after;
        }
    }
    names
}
