//! Picks out paths and hosts.

use lockgate_policy::facts::Url;

use crate::{
    Case,
    index::{Indexed, Kind, Requirement, Source, Subject, any_of},
    logic::{Match, opposite},
    patterns,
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
    Matches(Indexed<String>),
    Unless(Indexed<PathMatcher>),
}

/// `example.com` is that host, and `*.example.com` any beneath it. Either may have a `:port`.
#[derive(PartialEq)]
pub struct Host {
    domain: String,
    beneath: bool,
    port: Option<u16>,
}

impl PathMatcher {
    pub fn read_list(node: &Node) -> Read<Indexed<Self>> {
        Ok(Indexed::new(node.each(Self::read)?, Self::requirements))
    }

    /// Plain text is a pattern.
    fn read(node: &Node) -> Read<Self> {
        if !node.is_map() {
            return Ok(Self(vec![Check::matching(vec![read_pattern(node)?])]));
        }
        let check = |(key, node): (&str, &Node)| match key {
            "access" => node.each(|item| item.one_of("access", &ACCESSES)).map(Check::Access),
            "glob" => node.boolean().map(Check::Glob),
            "listed" => node.boolean().map(Check::Listed),
            "root" => node.boolean().map(Check::Root),
            "workspace" => node.boolean().map(Check::Workspace),
            "secret" => node.boolean().map(Check::Secret),
            "protected" => node.boolean().map(Check::Protected),
            "matches" => node.each(read_pattern).map(Check::matching),
            _ => Self::read_list(node).map(Check::Unless),
        };
        node.fields(&KEYS)?.iter().map(check).collect::<Read<_>>().map(Self)
    }

    pub fn requirements(&self) -> Vec<Requirement> {
        let of_check = |check: &Check| match check {
            Check::Matches(own) => any_of(own.iter().map(|own| patterns::requirements(own))),
            _ => Vec::new(),
        };
        self.0.iter().flat_map(of_check).collect()
    }

    /// Whether some matcher picks a path surely `enough`. `index` is into the facts' paths.
    pub fn any_picks(
        matchers: &Indexed<Self>,
        index: usize,
        enough: Match,
        case: &Case<'_, '_>,
    ) -> bool {
        let (path, subject) = (&case.facts.paths[index], Subject::Path(case, index, enough));
        let holds = |check: &Check| match check {
            Check::Access(accesses) => accesses.contains(&path.access.as_str()),
            Check::Glob(wanted) => path.glob == *wanted,
            Check::Listed(wanted) => path.listed == *wanted,
            Check::Root(wanted) => path.root == *wanted,
            Check::Workspace(wanted) => path.workspace == *wanted,
            Check::Secret(wanted) => path.secret == *wanted,
            Check::Protected(wanted) => path.protected == *wanted,
            Check::Matches(patterns) => {
                patterns.candidates(&subject).any(|own| case.match_path(own, index) >= enough)
            }
            Check::Unless(matchers) => !Self::any_picks(matchers, index, opposite(enough), case),
        };
        matchers.candidates(&subject).any(|matcher| matcher.0.iter().all(holds))
    }
}

impl Check {
    /// Each pattern that is tried is a call to the host, so even two gain by an index.
    fn matching(patterns: Vec<String>) -> Self {
        Self::Matches(Indexed::if_above(1, patterns, |own| patterns::requirements(own)))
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
    pub fn read_list(node: &Node) -> Read<Indexed<Self>> {
        Ok(Indexed::new(node.each(Self::read)?, Self::requirements))
    }

    fn read(node: &Node) -> Read<Self> {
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

    pub fn requirements(&self) -> Vec<Requirement> {
        let kind = if self.beneath { Kind::End } else { Kind::Whole };
        vec![vec![Source::Host.key(kind, self.name())]]
    }

    /// The host, or how those beneath it end.
    fn name(&self) -> String {
        [if self.beneath { "." } else { "" }, &self.domain].concat()
    }

    pub fn any_covers(hosts: &Indexed<Self>, other: &Self) -> bool {
        hosts.candidates(&Subject::Host(&other.name())).any(|host| host.covers(other))
    }

    pub fn any_matches(hosts: &Indexed<Self>, url: &Url) -> bool {
        hosts.candidates(&Subject::Host(&url.host)).any(|host| host.matches(url))
    }

    /// Whether it matches every URL that `other` does.
    fn covers(&self, other: &Self) -> bool {
        let is_named = match other.domain.strip_suffix(&self.domain) {
            Some("") => self.beneath == other.beneath,
            Some(labels) => self.beneath && labels.ends_with('.'),
            None => false,
        };
        is_named && self.port.is_none_or(|port| other.port == Some(port))
    }

    fn matches(&self, url: &Url) -> bool {
        url.is_within(&self.domain)
            && (url.host != self.domain) == self.beneath
            && self.port.is_none_or(|port| url.port == Some(port))
    }
}
