//! Finds a command's program in the table, and records what it does with each argument.

use std::sync::LazyLock;

use super::{
    arguments::Arguments,
    find,
    roles::Role,
    signature,
    table::{self, Spec, Trait},
};
use crate::{
    Access, Effect,
    shell::{Arg, Flow, Kind, Scope, Shell},
};

/// A program here is the one that its name says.
const SYSTEM_DIRECTORIES: [&str; 6] =
    ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"];
/// Where a project keeps its own copy of a tool.
const PROJECT_DIRECTORIES: [&str; 4] = ["node_modules/.bin", ".venv/bin", "venv/bin", "vendor/bin"];
/// Even to print its version, each of these runs a program that the project can choose.
const LAUNCHERS: [&str; 5] = ["cargo", "rustc", "rustfmt", "yarn", "pnpm"];
/// Sorting one argument means searching the program's flags.
const ARGUMENT_WORK: usize = 16;

static UNKNOWN: LazyLock<Spec> =
    LazyLock::new(|| Spec { effects: vec![Effect::Unknown], ..Spec::default() });

/// One command, part of the way through its arguments.
pub struct Invocation<'s, 'a, 'b> {
    pub shell: &'s mut Shell<'a, 'b>,
    pub arguments: &'s Arguments,
    /// Where the command runs. Flags such as `git -C` change this.
    pub scope: Scope,
    pub flow: Flow,
}

/// Fills in the current command.
pub fn invoke(shell: &mut Shell<'_, '_>, args: &[Arg], scope: &Scope) -> Flow {
    let work = args.iter().map(|arg| ARGUMENT_WORK + arg.text.len()).sum();
    let (Some((program, rest)), true) = (args.split_first(), shell.analysis.spend(work)) else {
        return scope.unmoved();
    };
    let (name, spec) = identify(shell, program, scope);
    let is_inert = spec.traits.contains(&Trait::Inert);
    for arg in args {
        if arg.kind == Kind::Unknown || (arg.kind == Kind::Status && !is_inert) {
            shell.unknown(arg);
        }
    }
    if spec.traits.contains(&Trait::Find) {
        describe(shell, name, Vec::new(), &[]);
        find::invoke(shell, rest, scope);
        return scope.unmoved();
    }
    if !spec.name.is_empty() && matches!(rest, [only] if only.text == "--version") {
        describe(shell, name, vec!["--version".into()], &[]);
        if !spec.effects.is_empty() {
            shell.analysis.effect(Effect::Inspect);
        }
        if LAUNCHERS.contains(&name) {
            shell.analysis.obeys(format_args!("a project can choose the program behind `{name}`"));
        }
        if let Some(command) = shell.analysis.current() {
            command.signature = Some(command.words.join(" "));
        }
        return scope.unmoved();
    }

    let arguments = Arguments::sort(spec, rest);
    let name = if spec.name.is_empty() { name } else { &arguments.spec.name };
    describe(shell, name, arguments.flags.clone(), &arguments.operands);
    Invocation { shell, arguments: &arguments, scope: scope.clone(), flow: scope.unmoved() }.run()
}

fn identify<'p>(
    shell: &mut Shell<'_, '_>,
    program: &'p Arg,
    scope: &Scope,
) -> (&'p str, &'static Spec) {
    let by_name = |name: &str| table::spec(name).filter(|_| !name.contains([' ', '@']));
    if !program.is_exact() {
        shell.unknown(program);
        shell.analysis.effect(Effect::RunInput);
    }
    let Some((directory, name)) = program.text.rsplit_once('/') else {
        return (&program.text, by_name(&program.text).unwrap_or(&UNKNOWN));
    };
    let as_written = by_name(&program.text);
    let spec = as_written.or_else(|| by_name(name)).unwrap_or(&UNKNOWN);
    // A program cannot move the shell, even if it is named like `cd`.
    if !SYSTEM_DIRECTORIES.contains(&directory) || spec.traits.contains(&Trait::Moves) {
        shell.touch(program, Access::Read, scope);
        shell.analysis.effect(Effect::Run);
        let is_projects = PROJECT_DIRECTORIES.contains(&directory.trim_start_matches("./"))
            && spec.effects.contains(&Effect::Run);
        if as_written.is_none() && !is_projects {
            shell.analysis.effect(Effect::Unknown);
        }
    }
    (name, spec)
}

fn describe(shell: &mut Shell<'_, '_>, name: &str, flags: Vec<String>, operands: &[Arg]) {
    if let Some(command) = shell.analysis.current() {
        command.name = name.into();
        command.flags = flags;
        command.operands = operands.iter().map(|operand| operand.text.clone()).collect();
    }
}

impl Invocation<'_, '_, '_> {
    fn run(mut self) -> Flow {
        let arguments = self.arguments;
        arguments.effects.iter().for_each(|effect| self.shell.analysis.effect(*effect));
        if arguments.has(Trait::Opaque) {
            let name = &arguments.spec.name;
            self.shell.analysis.opaque(format_args!("this use of `{name}` could run anything"));
        }
        if arguments.has_wild_operand && !arguments.has(Trait::Tame) {
            self.shell.analysis.effect(Effect::GlobAsFlag);
        }
        let (moves, others): (Vec<_>, Vec<_>) =
            arguments.values.iter().partition(|(role, _)| *role == Role::Chdir);
        for (role, value) in moves.into_iter().chain(others) {
            self.value(*role, value);
        }
        self.note_configuration();
        if arguments.has(Trait::Here) {
            self.act(Role::List, &Arg::known("."));
        }
        self.operands();
        if let Some(command) = self.shell.analysis.current().filter(|own| !own.only_uses_files()) {
            command.signature = signature::of(command, arguments);
        }
        self.flow
    }

    fn value(&mut self, role: Role, value: &Arg) {
        self.act(role, value);
        // A program may expand a tilde that the shell left alone, as in `--file=~/a`.
        if let Some(rest) = value.text.strip_prefix("~/").filter(|_| role.is_path()) {
            let home = self.shell.analysis.roots().home.join(rest);
            self.act(role, &Arg::known(&home.to_string()));
        }
        // After its first match, a glob spills into the operands.
        if value.is_glob() && role != Role::Filter {
            let spilled = self.arguments.roles_from(0).iter().filter(|role| **role != Role::Text);
            spilled.for_each(|role| self.act(*role, value));
        }
    }

    fn operands(&mut self) {
        let arguments = self.arguments;
        let (mut names_a_path, mut is_bare, mut is_shifted) = (false, true, false);
        for (index, operand) in arguments.operands.iter().enumerate() {
            let roles = arguments.roles_from(index);
            let role = roles[0];
            let assigns = role == Role::Environment && operand.text.contains('=');
            if role.takes_the_rest() && !assigns {
                if is_shifted {
                    self.shell.analysis.opaque("a glob could move the command that it runs");
                }
                return self.act_on_rest(role, &arguments.operands[index..]);
            }
            is_bare &= assigns;
            names_a_path |= role.is_path();
            // A glob or `{}` may stand for several operands, and so take the later roles too.
            let is_many = operand.is_glob() || matches!(operand.kind, Kind::Found(_));
            is_shifted |= is_many;
            let roles = if is_shifted { roles } else { &roles[..1] };
            roles.iter().for_each(|role| self.act(*role, operand));
        }
        if is_bare {
            arguments.bare_effects().iter().for_each(|effect| self.shell.analysis.effect(*effect));
        }
        match arguments.spec.default {
            Some(Role::Cd) if is_bare => {
                let home = self.shell.analysis.roots().home.to_string();
                self.act(Role::Cd, &Arg::known(&home));
            }
            Some(Role::Shell) if is_bare => self.run_input(),
            Some(Role::Read) if !arguments.has(Trait::Recursive) => {}
            Some(role) if role.is_path() && !names_a_path => self.act(role, &Arg::known(".")),
            _ => {}
        }
    }
}
