//! Picks out paths and hosts.

use lockgate_policy::facts::Url;

use crate::{
    Case,
    logic::{Match, all, any, not, sure},
    yaml::{Node, Read},
};

pub const KEYS: [&str; 9] =
    ["access", "glob", "listed", "root", "workspace", "secret", "protected", "matches", "unless"];
const ACCESSES: [&str; 4] = ["read", "write", "delete", "unknown"];

#[derive(PartialEq)]
pub struct PathMatcher(Vec<Check>);

#[derive(PartialEq)]
enum Check {
    Access(Vec<&'static str>),
    Glob(bool),
    Listed(bool),
    Root(bool),
    Workspace(bool),
    Secret(bool),
    Protected(bool),
    Matches(Vec<String>),
    Unless(Vec<PathMatcher>),
}

/// `example.com` is that host, and `*.example.com` any beneath it. Either may have a `:port`.
#[derive(PartialEq)]
pub struct Host {
    domain: String,
    beneath: bool,
    port: Option<u16>,
}

impl PathMatcher {
    /// Plain text is a pattern.
    pub fn read(node: &Node) -> Read<Self> {
        if !node.is_map() {
            return Ok(Self(vec![Check::Matches(vec![read_pattern(node)?])]));
        }
        let check = |(key, node): (&str, &Node)| match key {
            "access" => node.each(|item| item.one_of("access", &ACCESSES)).map(Check::Access),
            "glob" => node.boolean().map(Check::Glob),
            "listed" => node.boolean().map(Check::Listed),
            "root" => node.boolean().map(Check::Root),
            "workspace" => node.boolean().map(Check::Workspace),
            "secret" => node.boolean().map(Check::Secret),
            "protected" => node.boolean().map(Check::Protected),
            "matches" => node.each(read_pattern).map(Check::Matches),
            _ => node.each(Self::read).map(Check::Unless),
        };
        node.fields(&KEYS)?.iter().map(check).collect::<Read<_>>().map(Self)
    }

    /// `index` is into the facts' paths.
    pub fn evaluate_any(matchers: &[Self], index: usize, case: &Case<'_, '_>) -> Match {
        let path = &case.facts.paths[index];
        let evaluate = |check: &Check| match check {
            Check::Access(accesses) => sure(accesses.contains(&path.access.as_str())),
            Check::Glob(wanted) => sure(path.glob == *wanted),
            Check::Listed(wanted) => sure(path.listed == *wanted),
            Check::Root(wanted) => sure(path.root == *wanted),
            Check::Workspace(wanted) => sure(path.workspace == *wanted),
            Check::Secret(wanted) => sure(path.secret == *wanted),
            Check::Protected(wanted) => sure(path.protected == *wanted),
            Check::Matches(patterns) => any(patterns.iter().map(|p| case.match_path(p, index))),
            Check::Unless(matchers) => not(Self::evaluate_any(matchers, index, case)),
        };
        any(matchers.iter().map(|matcher| all(matcher.0.iter().map(evaluate))))
    }
}

fn read_pattern(node: &Node) -> Read<String> {
    match node.text()? {
        text if text.is_empty() || text.contains(['{', '\\']) || text.starts_with(['!', '$']) => {
            Err(node.error("in a path, only `*`, `?`, `**` and a leading `~` are special"))
        }
        text => Ok(text.into()),
    }
}

impl Host {
    pub fn read(node: &Node) -> Read<Self> {
        let text = node.text()?.to_ascii_lowercase();
        let with_port =
            text.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
        let name = with_port.map_or(text.as_str(), |(name, _)| name).trim_end_matches('.');
        let domain = name.strip_prefix("*.").unwrap_or(name);
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_ipv6 = domain.starts_with('[') && domain.ends_with(']');
        if !is_ipv6 && !domain.split('.').all(is_label) {
            return Err(
                node.error("expected a host in ASCII, such as `example.com` or `*.example.com`")
            );
        }
        let port = with_port.map(|(_, port)| port);
        Ok(Self { domain: domain.into(), beneath: domain != name, port })
    }

    /// Whether it matches every URL that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let is_named = match other.domain.strip_suffix(&self.domain) {
            Some("") => self.beneath == other.beneath,
            Some(labels) => self.beneath && labels.ends_with('.'),
            None => false,
        };
        is_named && self.port.is_none_or(|port| other.port == Some(port))
    }

    pub fn matches(&self, url: &Url) -> bool {
        url.is_within(&self.domain)
            && (url.host != self.domain) == self.beneath
            && self.port.is_none_or(|port| url.port == Some(port))
    }
}
