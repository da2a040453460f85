//! What can be told of a path's pattern without the host, which alone matches one.

use lockgate_policy::facts::Path;

use crate::{
    index::{Kind, Requirement, Source},
    logic::{Always, Match},
};

const WILDCARDS: [char; 2] = ['*', '?'];

/// One for each stretch between wildcards, which a matching path spells out. The longest is first.
pub fn requirements(pattern: &str) -> Vec<Requirement> {
    let Some((root, rest)) = rooted(pattern) else { return Vec::new() };
    let whole = Source::Path.key(Kind::Pattern, [root, &rest].concat());
    let spelled = spelling(&["/", &rest].concat());
    let mut stretches: Vec<_> =
        spelled.split(WILDCARDS).filter(|own| !own.trim_matches('/').is_empty()).collect();
    if let Some(longest) = (0..stretches.len()).max_by_key(|at| stretches[*at].len()) {
        stretches[..=longest].rotate_right(1);
    }
    let keys = |stretch| vec![Source::Path.key(Kind::Part, stretch), whole.clone()];
    stretches.into_iter().map(keys).collect()
}

/// Where the pattern starts, as one would write that out, and its components from there. `None` if
/// it has a `..`, which takes away a component that is not known here.
fn rooted(pattern: &str) -> Option<(&'static str, String)> {
    let (root, rest) = match pattern.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => ("~/", rest),
        _ if pattern.starts_with('/') => ("/", pattern),
        _ if pattern.starts_with("**/") => ("", pattern),
        _ if pattern.trim_end_matches('/').contains('/') => ("./", pattern),
        _ => ("**/", pattern),
    };
    let components: Vec<_> = rest.split('/').filter(|own| !["", "."].contains(own)).collect();
    (!components.contains(&"..")).then(|| (root, components.join("/")))
}

/// In lower case, since a pattern may match in another, and with a slash after each component.
pub fn spelling(path: &str) -> String {
    let mut spelled = [path, "/"].concat();
    spelled.make_ascii_lowercase();
    spelled
}

/// Whether the path spells out each stretch of any pattern that it matches surely `enough`. A glob
/// or a tree may match a pattern in part without doing so.
pub fn goes_by_spelling(path: &Path, enough: Match) -> bool {
    enough == Always
        || !(path.glob || path.recursive || path.through.iter().any(|own| own.contains(WILDCARDS)))
}

/// A pattern that matches all that any pattern with this start does, if the start has a root.
pub fn covering(start: &[u8]) -> Option<String> {
    let start = start.utf8_chunks().next()?.valid().trim_end_matches('*');
    start.contains('/').then(|| [start, if start.ends_with('/') { "" } else { "*/" }].concat())
}
