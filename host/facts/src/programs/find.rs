//! `find`, whose arguments are an expression.

use std::rc::Rc;

use super::{table, wrap::run_inner};
use crate::{
    Access, Effect,
    analysis::{Analysis, Usage},
    paths::{Part, Path},
    shell::{Arg, Kind, Scope, Shell},
};

const RUNNERS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
const NAME_TESTS: [&str; 5] = ["-name", "-iname", "-path", "-ipath", "-wholename"];

pub fn invoke(shell: &mut Shell<'_, '_>, args: &[Arg], scope: &Scope) {
    let options = args.iter().take_while(|arg| matches!(&*arg.text, "-H" | "-L" | "-P" | "-E"));
    let (options, args) = args.split_at(options.count());
    let is_start = |arg: &&Arg| !arg.text.starts_with('-') && arg.text != "(" && arg.text != "!";
    let (starts, expression) = args.split_at(args.iter().take_while(is_start).count());
    let here = [Arg::known(".")];
    let starts = if starts.is_empty() { &here } else { starts };
    let follows =
        options.iter().chain(expression).any(|arg| matches!(&*arg.text, "-L" | "-follow"));
    for start in starts {
        shell.touch(start, Usage { follows, ..Usage::listed(Access::Read) }, scope);
    }
    if args.iter().any(Arg::could_be_flag) {
        shell.analysis.effect(Effect::GlobAsFlag);
    }

    let (mut flags, mut names, mut commands) = (Vec::new(), Vec::new(), Vec::new());
    let (mut rest, mut negated, mut has_regex) = (expression, false, false);
    while let [primary, after @ ..] = rest {
        let name = primary.text.as_str();
        let taken = if RUNNERS.contains(&name) {
            let command = command_of(after);
            commands.push((command, name.ends_with("dir")));
            command.len() + 1
        } else {
            let is_pruned =
                matches!(after, [_, prune, or, ..] if prune.text == "-prune" && or.text == "-o");
            has_regex |= name.ends_with("regex");
            if NAME_TESTS.contains(&name) && !negated && !is_pruned {
                names.extend(after.first());
            }
            primary_of(shell, name, after, starts, scope)
        };
        flags.extend(name.starts_with('-').then(|| name.to_owned()));
        negated = matches!(name, "!" | "-not") && !negated;
        rest = after.get(taken..).unwrap_or_default();
    }
    if let Some(command) = shell.analysis.current() {
        command.flags = flags;
        command.operands = starts.iter().map(|start| start.text.clone()).collect();
    }
    if !commands.is_empty() {
        if has_regex {
            shell.analysis.opaque("which files `find` will pass on is known only when it runs");
        }
        let found = Kind::Found(Rc::new(found_paths(shell.analysis, starts, &names, scope)));
        for (command, changes_directory) in commands {
            run(shell, command, &found, changes_directory, scope);
        }
    }
}

/// What `{}` stands for. A change to it is opaque: which files those are depends on the tests.
pub fn touch_found(analysis: &mut Analysis<'_>, paths: &[Path], usage: Usage) {
    if usage.access != Access::Read {
        analysis.opaque("which files `find` will pass on is known only when it runs");
    }
    for path in paths {
        match usage.access {
            _ if path.0.contains(&Part::Deep) => analysis.filter(path, usage.listed),
            // The program opens whatever links `find` hands it.
            Access::Read => analysis.path(path, Usage { recursive: true, follows: true, ..usage }),
            _ => analysis.path(path, Usage { recursive: false, ..usage }),
        }
    }
}

/// Acts on a test or an action, and says how many arguments it takes.
fn primary_of(
    shell: &mut Shell<'_, '_>,
    name: &str,
    after: &[Arg],
    starts: &[Arg],
    scope: &Scope,
) -> usize {
    use super::roles::Role;
    if matches!(name, "(" | ")" | "!" | ",") {
        return 0;
    }
    let flags = table::spec("find").into_iter().flat_map(|spec| &spec.flags);
    let Some(flag) = flags.into_iter().find(|flag| flag.names.iter().any(|own| own == name)) else {
        shell.analysis.effect(Effect::Unknown);
        return 0;
    };
    if flag.effects.contains(&Effect::Delete) {
        starts.iter().for_each(|start| shell.touch(start, Access::Delete, scope));
    }
    for (role, value) in flag.values.iter().zip(after) {
        match role {
            Role::Write => shell.touch(value, Access::Write, scope),
            Role::List => shell.touch(value, Usage::listed(Access::Read), scope),
            _ if value.is_glob() => shell.touch(value, Usage::listed(Access::Read), scope),
            _ => {}
        }
    }
    flag.values.len()
}

fn command_of(args: &[Arg]) -> &[Arg] {
    let ends = |at: &usize| {
        args[*at].text == ";" || (args[*at].text == "+" && *at > 0 && args[at - 1].text == "{}")
    };
    &args[..(0..args.len()).find(ends).unwrap_or(args.len())]
}

fn found_paths(
    analysis: &mut Analysis<'_>,
    starts: &[Arg],
    names: &[&Arg],
    scope: &Scope,
) -> Vec<Path> {
    let mut paths = Vec::new();
    for (directory, start) in
        scope.directories.iter().flat_map(|d| starts.iter().map(move |s| (d, s)))
    {
        let start = start.path_from(directory);
        let name_bytes: usize = names.iter().map(|name| name.text.len()).sum();
        if !analysis.spend((names.len() + 1) * start.size() + name_bytes) {
            break;
        }
        let beneath = start.clone().with(Part::Deep);
        paths.extend(
            names
                .iter()
                .map(|name| beneath.join_glob(name.text.trim_start_matches('/'), true, |_| true)),
        );
        paths.push(start);
    }
    paths
}

fn run(shell: &mut Shell<'_, '_>, command: &[Arg], found: &Kind, moves: bool, scope: &Scope) {
    let mut inner = command.to_vec();
    for arg in inner.iter_mut().filter(|arg| arg.text.contains("{}")) {
        arg.kind =
            if arg.text == "{}" && arg.kind == Kind::Known { found.clone() } else { Kind::Unknown };
    }
    // A glob could expand to the `;` that ends the command, and to more of the expression.
    if moves || command.iter().any(Arg::is_glob) {
        shell.analysis.opaque("where or what `find` runs is known only when it runs");
    }
    run_inner(shell, &inner, scope);
}
