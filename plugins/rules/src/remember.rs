//! The rules that an ask offers to have remembered. Once all of them are, nobody sees such a call
//! again, so together they say all that it does.

use lockgate_policy::facts::{Command, Path, Url};

use crate::{Case, Rules, commands::has_only, conditions::Conditions, rule::Kind};

/// How far beneath the home directory, or the root, a directory in a rule lies at most. That is
/// about where one project ends and the next begins.
const DEPTH_MAX: usize = 3;
const PLAIN_EFFECTS: [&str; 4] = ["read", "write", "inspect", "glob_as_flag"];

/// `None` if some part of the call has to be asked about each time. `untried` are the indexes
/// of the rules that may still match, starting with the one that asks.
pub fn offer(
    Rules { rules, precedence, .. }: &Rules,
    untried: &[usize],
    case: &Case<'_, '_>,
) -> Option<Vec<String>> {
    if case.facts.opaque.is_some() {
        return None;
    }
    let asking =
        untried.iter().map(|index| &rules[*index]).filter(|rule| rule.answer.kind == Kind::Ask);
    let asking = asking.filter(|rule| rule.conditions.hold_somewhere(case).is_some());
    let asking: Vec<&Conditions> = asking
        .map(|rule| rule.answer.remember.then_some(&rule.conditions))
        .collect::<Option<_>>()?;
    let allowing = precedence.allowing_in_part(case).into_iter();
    let allowing: Vec<&Conditions> =
        allowing.map(|index| &rules[index].conditions).filter(|own| own.apply_to(case)).collect();
    let mut offered = describe(
        case,
        |index| {
            asking.iter().any(|rule| rule.pick_command(index, case))
                || !allowing.iter().any(|rule| rule.cover_command(index, case))
        },
        |index| {
            asking.iter().any(|rule| rule.pick_path(index, case))
                || !allowing.iter().any(|rule| rule.cover_path(index, case))
        },
    )?;
    if offered.is_empty() {
        offered = describe(case, |_| true, |_| true)?;
    }
    if offered.is_empty() {
        offered.push(case.call.tool().into());
    }
    offered.sort();
    offered.dedup();
    Some(offered)
}

/// A path, or a command that only uses files, needs no rule if it would be allowed on its own. Any
/// other command does, since an approved call may run with more than an allowed one.
fn describe(
    case: &Case<'_, '_>,
    asks_command: impl Fn(usize) -> bool,
    asks_path: impl Fn(usize) -> bool,
) -> Option<Vec<String>> {
    let (facts, mut offered) = (&case.facts, Vec::new());
    let hosts = |command| facts.urls.iter().filter(move |url| url.command == command).map(host);
    for (index, command) in facts.commands.iter().enumerate() {
        let is_plain = has_only(&command.effects, &PLAIN_EFFECTS) && command.obeys.is_empty();
        if is_plain && asks_command(index) {
            offered.push(spelled_out(command));
        } else if !is_plain {
            let (signature, before) = (command.signature.as_ref()?, offered.len());
            let mut place = match command.obeys.as_slice() {
                [] => String::new(),
                directories => format!(" (in {})", directories.join(" or ")),
            };
            // A call gets the network as a whole, so the code that it runs beside a fetch does too.
            let has =
                |command: &Command, effect: &str| command.effects.iter().any(|own| own == effect);
            let runs_code = has(command, "run") || has(command, "unknown");
            if runs_code
                && !has(command, "network")
                && facts.commands.iter().any(|other| has(other, "network"))
            {
                place += " (with the network)";
            }
            offered.extend(hosts(Some(index)).map(|host| format!("{signature} {host}{place}")));
            if offered.len() == before {
                offered.push(format!("{signature}{place}"));
            }
        }
    }
    offered.extend(hosts(None).map(|host| format!("{} {host}", case.call.tool())));
    for (_, path) in facts.paths.iter().enumerate().filter(|(index, _)| asks_path(*index)) {
        let place = match (path.workspace, path.recursive) {
            (false, _) => area(path, facts.home.as_deref()?)?,
            (true, true) => format!("{}/", path.path),
            (true, false) => path.path.clone(),
        };
        offered.push(format!("{} {place}", verb(path)?));
    }
    Some(offered)
}

fn spelled_out(command: &Command) -> String {
    let quoted = |word: &String| match word.is_empty() || word.contains([' ', '"']) {
        true => format!("{word:?}"),
        false => word.clone(),
    };
    let redirects = command.redirects.iter().map(|own| own.operator.clone() + &own.target);
    command.words.iter().map(quoted).chain(redirects).collect::<Vec<_>>().join(" ")
}

fn host(url: &Url) -> String {
    match (url.scheme.as_str(), url.port) {
        ("https", Some(443)) | ("http", Some(80)) | (_, None) => url.host.clone(),
        (_, Some(port)) => format!("{}:{port}", url.host),
    }
}

fn verb(path: &Path) -> Option<&'static str> {
    match path.access.as_str() {
        _ if path.secret => None,
        "read" => Some("read"),
        "write" => Some("write"),
        "unknown" => Some("use"),
        _ => None,
    }
}

/// The directory that stands for a path outside the workspace. It is never the root, the home
/// directory or one above that: a file directly in one of those stands for itself.
fn area(path: &Path, home: &str) -> Option<String> {
    let split = |text: &'_ str| -> Vec<String> {
        text.split('/').filter(|part| !part.is_empty()).map(Into::into).collect()
    };
    let (parts, home) = (split(&path.path), split(home));
    let fixed = parts.iter().take_while(|part| !(path.glob && part.contains(['*', '?']))).count();
    let has_extension = parts.last()?.trim_start_matches('.').contains('.');
    let is_directory = path.glob || ((path.recursive || path.listed) && !has_extension);
    let depth_max = DEPTH_MAX + if parts.starts_with(&home) { home.len() } else { 0 };
    let directory = &parts[..depth_max.min(if is_directory { fixed } else { fixed - 1 })];
    // `~/.config` and `/usr/bin` hold what many programs run, so a change there names its file.
    let is_shared = match parts.starts_with(&home) {
        true => directory.len() < depth_max && parts.iter().any(|part| part.starts_with('.')),
        false => !path.path.starts_with("/tmp/"),
    };
    if !home.starts_with(directory) && (path.access == "read" || !is_shared) {
        return Some(format!("/{}/", directory.join("/")));
    }
    (!is_directory && !path.recursive && !home.starts_with(&parts)).then(|| path.path.clone())
}
