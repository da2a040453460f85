//! Roles that run another command, or move the one that runs.

use super::{
    invoke,
    invoke::Invocation,
    roles::Role,
    table::{self, Trait},
};
use crate::{
    Access, Effect,
    shell::{Arg, Flow, Kind, Scope, Shell},
};

/// What dash or zsh would read differently from bash.
const BASHISMS: [&str; 5] = ["$'", "$\"", "[[", "&>", "\\\n"];

/// Records `args` as a command of its own.
pub fn run_inner(shell: &mut Shell<'_, '_>, args: &[Arg], scope: &Scope) -> Flow {
    shell.nested(scope, |shell| match shell.begin(args, scope) {
        true => invoke(shell, args, scope),
        false => scope.unmoved(),
    })
}

impl Invocation<'_, '_, '_> {
    pub fn act_on_rest(&mut self, role: Role, operands: &[Arg]) {
        match role {
            Role::Copy | Role::Move => self.transfer(operands, role),
            Role::Test => self.test(operands),
            Role::ScriptOrCommand => {
                let first = &operands[0];
                if first.text.contains(['.', '/']) || first.text == "-" {
                    self.shell.analysis.effect(Effect::Unknown);
                    self.program(first);
                } else if table::spec(&first.text)
                    .is_some_and(|spec| !spec.traits.contains(&Trait::Inert))
                {
                    run_inner(self.shell, operands, &self.scope);
                    return;
                }
                self.act(Role::Script, first);
                operands[1..].iter().for_each(|operand| self.act(Role::Mention, operand));
            }
            Role::Xargs => self.xargs(operands),
            Role::Joined => {
                let texts: Vec<&str> = operands.iter().map(|arg| arg.text.as_str()).collect();
                let kind =
                    if operands.iter().all(Arg::is_exact) { Kind::Known } else { Kind::Unknown };
                self.shell_script(&Arg::of_kind(&texts.join(" "), kind));
            }
            _ => {
                // `env -` is `env -i`.
                let skipped = usize::from(role == Role::Environment && operands[0].text == "-");
                if skipped > 0 {
                    self.shell.unknown(&operands[0]);
                }
                let inner = run_inner(self.shell, &operands[skipped..], &self.scope);
                self.may_have_moved(&inner);
            }
        }
    }

    pub fn shell_script(&mut self, script: &Arg) {
        if !script.is_exact() {
            self.shell.unknown(script);
            self.shell.analysis.effect(Effect::RunInput);
        }
        let has_braces = script.text.contains('{') && script.text.contains([',', '.']);
        let is_portable = !has_braces && !BASHISMS.iter().any(|text| script.text.contains(text));
        if !self.arguments.has(Trait::Bash) && !is_portable {
            self.shell.analysis.opaque("shells differ on how to read its script");
        }
        let inner = self.shell.source(&script.text, &self.scope);
        self.may_have_moved(&inner);
    }

    pub fn program(&mut self, file: &Arg) {
        let is_input = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"].contains(&&*file.text);
        if is_input || file.kind == Kind::Pipe {
            return self.run_input();
        }
        self.shell.analysis.effect(Effect::Run);
        self.shell.touch(file, Access::Read, &self.scope);
    }

    pub fn run_input(&mut self) {
        self.shell.analysis.effect(Effect::RunInput);
        self.shell.analysis.opaque("it runs what it reads");
        let is_shell = self.arguments.spec.default == Some(Role::Shell);
        if let Some(text) = self.scope.input.take().filter(|_| is_shell) {
            self.shell.source(&text, &self.scope);
        }
    }

    pub fn change_directory(&mut self, arg: &Arg, role: Role) {
        if !arg.is_exact() || arg.text.starts_with(['-', '+']) {
            self.shell.unknown(arg);
        }
        self.act(Role::List, arg);
        let mut moved = Vec::new();
        for directory in &self.scope.directories {
            let target = arg.path_from(directory);
            // The shell takes `..` by its spelling, and the kernel after links.
            let mut ways = vec![target.normalised()];
            let physical = self.shell.analysis.resolve(&target, false);
            if physical != self.shell.analysis.resolve(&ways[0], false) {
                self.shell.analysis.path(&ways[0], Access::Read);
                ways.extend(physical.into_iter().filter_map(|found| found.into_iter().next()));
            }
            moved = self.shell.union(moved, &ways);
        }
        if role == Role::Cd {
            let anyhow = self.shell.union(self.scope.directories.clone(), &moved);
            self.flow = Flow { on_success: moved, anyhow };
        } else {
            self.scope.directories = moved;
        }
    }

    fn may_have_moved(&mut self, inner: &Flow) {
        if self.arguments.has(Trait::Moves) {
            self.flow = Flow::either_way(self.shell.union(self.flow.anyhow.clone(), &inner.anyhow));
        }
    }

    fn xargs(&mut self, operands: &[Arg]) {
        let mut values = self.arguments.values.iter();
        let given = values.find(|(role, _)| *role == Role::Placeholder);
        let replaces = self.arguments.flags.iter().any(|flag| matches!(&**flag, "-I" | "-i"));
        let placeholder = given.map_or("{}", |(_, value)| value.text.as_str());
        let mut inner = operands.to_vec();
        for arg in inner.iter_mut().filter(|arg| replaces && arg.text.contains(placeholder)) {
            arg.kind = Kind::Unknown;
        }
        if !replaces {
            inner.push(Arg::of_kind("{}", Kind::Unknown));
        }
        self.shell.analysis.opaque("`xargs` takes arguments from its input");
        run_inner(self.shell, &inner, &self.scope);
    }
}
