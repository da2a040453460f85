//! What an operand or a flag's value can be, and what each kind touches.

use serde::Deserialize;

use super::{awk, invoke::Invocation, jq, sed, table::Trait};
use crate::{
    Access, Effect,
    analysis::Usage,
    request,
    shell::{Arg, Kind},
};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Text,
    /// Perhaps a path.
    Mention,
    /// A path whose name or size is looked at, and not what is in it.
    List,
    /// A path that the program loads or resets, and does not show.
    Named,
    Read,
    /// A path read with all that is beneath it.
    Tree,
    Write,
    Delete,
    /// A pattern for the files to read.
    Filter,
    /// The sources of a copy, and last its destination.
    Copy,
    Move,
    /// The directory that a copy goes into.
    Into,
    /// A git revision or path, or `revision:path`.
    Revision,
    /// The same, but shown only if a flag asks for the changes.
    History,
    /// What a service is asked about: a number, a name or a URL.
    Subject,
    /// What git fetches.
    Refspec,
    Url,
    /// A URL, a host with a path, or a local name.
    Remote,
    /// Text, or `@file` to send.
    Upload,
    /// Giving one changes state, as `git branch NAME` does.
    Change,
    /// `NAME=value`.
    Assign,
    /// A target of `make`, or an assignment.
    Target,
    /// The name of one of the project's scripts.
    Script,
    /// One of the project's scripts, or else a program with its arguments.
    ScriptOrCommand,
    /// Where the program goes before it starts.
    Chdir,
    /// Where the shell goes.
    Cd,
    /// A program and its arguments.
    Command,
    /// Assignments, then a command.
    Environment,
    /// A command that gets more arguments from the input.
    Xargs,
    /// The text that `xargs` replaces.
    Placeholder,
    /// A shell script.
    Shell,
    /// Words that are joined into a shell script.
    Joined,
    /// A file of code, or `-` for the input.
    Program,
    /// Code in another language.
    Code,
    Sed,
    Awk,
    Jq,
    /// `printf`'s, in which `%n` assigns a variable.
    Format,
    /// An operand of `test`.
    Test,
    /// A name after `set -o`.
    ShellOption,
    /// An operand of `ps`, in which `e` shows environments.
    Ps,
    PsColumns,
    /// An operand of `dd`.
    Dd,
    /// An operand of `date`, which sets the clock unless it is a format.
    Date,
}

impl Role {
    pub fn is_path(self) -> bool {
        use Role::{Delete, History, List, Mention, Named, Program, Read, Revision, Tree, Write};
        matches!(self, Mention | List | Named | Read | Tree | Write | Delete | Program)
            || matches!(self, Revision | History)
    }

    pub fn takes_the_rest(self) -> bool {
        use Role::{Command, Copy, Environment, Joined, Move, ScriptOrCommand, Test, Xargs};
        matches!(
            self,
            Copy | Move | Command | Environment | Xargs | Joined | Test | ScriptOrCommand
        )
    }
}

impl Invocation<'_, '_, '_> {
    pub fn act(&mut self, role: Role, arg: &Arg) {
        let text = arg.text.as_str();
        match role {
            // A glob lists a directory, whatever it is given to.
            Role::Text | Role::Placeholder if arg.is_glob() => self.act(Role::List, arg),
            Role::Text | Role::Placeholder | Role::Into => {}
            // A formatter that is told to write goes through whole directories.
            Role::Mention if self.arguments.has(Trait::InPlace) => self.rewrite(arg),
            Role::Mention => self.mention(arg),
            Role::List => self.shell.touch(arg, Usage::listed(Access::Read), &self.scope),
            Role::Named => self.shell.touch(arg, Usage::listed(Access::Unknown), &self.scope),
            Role::Read if self.arguments.has(Trait::InPlace) => self.edit_in_place(arg),
            Role::Read => self.file(arg, Access::Read, false),
            Role::Tree => self.file(arg, Access::Read, true),
            Role::Write => self.file(arg, Access::Write, false),
            Role::Delete => self.file(arg, Access::Delete, false),
            Role::Filter => self.filter(text, false),
            Role::Revision => self.revision(arg, false),
            Role::History => self.revision(arg, self.shows_only_names()),
            Role::Subject if text.contains("://") => self.act(Role::Url, arg),
            Role::Subject | Role::Refspec => self.act(Role::Text, arg),
            Role::Url if arg.kind == Kind::Unknown => self.shell.analysis.url(&without_port(text)),
            Role::Url => self.shell.analysis.url(text),
            Role::Remote => self.remote(arg),
            Role::Upload => {
                if let Some(at) = text.find(['@', '<']).filter(|at| !text[..*at].contains(' ')) {
                    let name = text[at + 1..].split(';').next().unwrap_or_default();
                    self.value_file(name, Access::Read);
                }
            }
            Role::Change => self.shell.analysis.effect(Effect::Change),
            Role::Assign | Role::Environment => self.shell.assign(arg),
            Role::Target if text.contains('=') => self.shell.assign(arg),
            Role::Chdir | Role::Cd => self.change_directory(arg, role),
            Role::Shell => self.shell_script(arg),
            Role::Program => self.program(arg),
            Role::Code if arg.kind == Kind::Unknown => self.shell.analysis.effect(Effect::RunInput),
            Role::Code => self.shell.analysis.effect(Effect::Run),
            Role::Dd => match text.split_once('=') {
                Some(("if", name)) => self.value_file(name, Access::Read),
                Some(("of", name)) => self.value_file(name, Access::Write),
                _ => {}
            },
            _ if !arg.is_exact() || role.takes_the_rest() => self.shell.unknown(arg),
            _ => self.script(role, text),
        }
    }

    /// Roles whose text must be read to know what they do.
    fn script(&mut self, role: Role, text: &str) {
        let is_safe = match role {
            Role::Sed => sed::files(text)
                .map(|files| files.iter().for_each(|(name, access)| self.value_file(name, *access)))
                .is_some(),
            Role::Awk => {
                let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
                self.effect_if(words.any(|word| word == "ENVIRON"), Effect::Environment);
                awk::only_filters(text)
            }
            Role::Jq => {
                let names = jq::names(text);
                self.effect_if(
                    names.iter().any(|name| matches!(*name, "env" | "ENV")),
                    Effect::Environment,
                );
                !names.iter().any(|name| matches!(*name, "import" | "include" | "modulemeta"))
            }
            Role::Format => !text.replace("%%", "").split('%').skip(1).any(|directive| {
                directive
                    .trim_start_matches(|c: char| !c.is_alphabetic() || "hjlLtz".contains(c))
                    .starts_with('n')
            }),
            Role::ShellOption => ["errexit", "nounset", "pipefail", "xtrace"].contains(&text),
            Role::Ps => {
                self.effect_if(text.contains('e'), Effect::Environment);
                true
            }
            Role::PsColumns => {
                self.effect_if(text.contains("env"), Effect::Environment);
                true
            }
            // pnpm takes a regular expression, and bun a file.
            Role::Script => !text.contains(['/', '*']),
            Role::Date => {
                self.effect_if(!text.starts_with('+'), Effect::Change);
                true
            }
            _ => true,
        };
        if !is_safe {
            let name = &self.arguments.spec.name;
            self.shell
                .analysis
                .opaque(format_args!("`{name}` could do anything with `{text:.80}`"));
        }
    }

    pub fn test(&mut self, operands: &[Arg]) {
        let takes_file = |arg: &Arg| {
            matches!(arg.text.as_bytes(), [b'-', letter] if !b"nzto".contains(letter))
                || ["-nt", "-ot", "-ef"].contains(&arg.text.as_str())
        };
        for (index, operand) in operands.iter().enumerate() {
            // `-v` evaluates an array's index, which can run a command.
            if matches!(operand.text.as_str(), "-v" | "-R") || operand.is_glob() {
                self.shell.unknown(operand);
            }
            let follows = index.checked_sub(1).is_some_and(|before| takes_file(&operands[before]));
            let precedes =
                operands.get(index + 1).is_some_and(|op| takes_file(op) && op.text.len() == 3);
            if (follows || precedes) && !operand.text.starts_with('-') {
                self.act(Role::List, operand);
            }
        }
    }

    pub fn usage(&self, access: Access, recursive: bool) -> Usage {
        let recursive = recursive || self.arguments.has(Trait::Recursive);
        let follows = recursive && self.arguments.has(Trait::Follows);
        Usage { recursive, follows, ..access.into() }
    }

    fn effect_if(&mut self, condition: bool, effect: Effect) {
        if condition {
            self.shell.analysis.effect(effect);
        }
    }

    fn file(&mut self, arg: &Arg, access: Access, recursive: bool) {
        if arg.text != "-" || access != Access::Read {
            self.shell.touch(arg, self.usage(access, recursive), &self.scope);
        }
    }

    /// A file named inside an argument.
    fn value_file(&mut self, name: &str, access: Access) {
        self.file(&Arg::known(name), access, false);
        if let Some(rest) = name.strip_prefix("~/") {
            let path = self.shell.analysis.roots().home.join(rest);
            self.shell.analysis.path(&path, access);
        }
    }

    fn edit_in_place(&mut self, arg: &Arg) {
        self.file(arg, Access::Write, false);
        match self.arguments.backup_suffix.as_deref() {
            Some(suffix) if suffix.contains(['/', '*', '?', '[']) => {
                self.shell.analysis.opaque("its backups could go anywhere");
            }
            Some(suffix) => {
                let mut backup = arg.clone();
                backup.text += suffix;
                self.file(&backup, Access::Write, false);
            }
            None => {}
        }
    }

    /// The workspace itself is no more than a mention: such tools leave hidden files alone.
    fn rewrite(&mut self, arg: &Arg) {
        let recursive = !arg.text.trim_matches(['.', '/']).is_empty();
        self.file(arg, Access::Write, recursive);
        if arg.is_exact() && arg.text.contains(['*', '{']) {
            let directory = arg.text.split(['*', '{']).next().unwrap_or_default();
            if let Some((directory, _)) = directory.rsplit_once('/') {
                self.rewrite(&Arg::known(directory));
            }
        }
    }

    fn mention(&mut self, arg: &Arg) {
        if arg.text.contains("://") && url::Url::parse(&arg.text).is_ok() {
            self.shell.analysis.url(&arg.text);
        } else if !arg.text.is_empty() && !arg.text.contains('\n') {
            // As in `@file` and `key=file`.
            let tail = arg.text.rfind(['@', '=']).map(|at| arg.after(at + 1));
            // And `file:file`, as for a mount.
            let head = arg.text.split_once(':').map(|(head, _)| Arg::known(head));
            let head = head.filter(|head| head.text.starts_with('/'));
            let tail = tail.filter(|tail| !tail.text.is_empty());
            for candidate in [arg].into_iter().chain(&tail).chain(&head) {
                self.shell.touch(candidate, Access::Unknown, &self.scope);
            }
        }
    }

    fn filter(&mut self, glob: &str, listed: bool) {
        for directory in &self.scope.directories {
            request::filter(self.shell.analysis, directory, glob, listed);
        }
    }

    /// Many of git's flags bring a patch with them, so only these are taken not to.
    fn shows_only_names(&self) -> bool {
        const FLAGS: &str = "-C -P --no-pager --oneline --all --full-history --follow --stat -n \
            --max-count --name-only --name-status --diff-filter --format --pretty --graph";
        let is_count = |flag: &str| flag[1..].bytes().all(|byte| byte.is_ascii_digit());
        let is_plain = |flag: &String| is_count(flag) || FLAGS.split(' ').any(|own| own == flag);
        let name = self.arguments.spec.name.as_str();
        matches!(name, "git status" | "git ls-files" | "git ls-tree")
            && !self.arguments.flags.iter().any(|flag| flag == "--verbose")
            || name == "git log" && self.arguments.flags.iter().all(is_plain)
    }

    fn revision(&mut self, arg: &Arg, listed: bool) {
        if [":!", ":^", ":(exclude"].iter().any(|magic| arg.text.starts_with(magic)) {
            return self.act(Role::Text, arg);
        }
        self.act(if listed { Role::List } else { Role::Read }, arg);
        let magic_end = arg.text.strip_prefix(":(").and_then(|_| arg.text.find(')'));
        let path = magic_end.or(arg.text.rfind(':')).map(|end| arg.after(end + 1));
        let path =
            path.as_ref().map_or(arg.text.as_str(), |path| path.text.trim_start_matches('/'));
        // git expands patterns itself.
        if path.contains(['*', '?', '[']) {
            self.filter(path, listed);
        } else if path != arg.text && arg.text.contains(':') {
            self.shell.touch(
                &Arg::known(path),
                Usage { listed, ..Access::Read.into() },
                &self.scope,
            );
        }
    }

    fn remote(&mut self, arg: &Arg) {
        match arg.text.split_once(':') {
            Some((_, rest)) if rest.starts_with("//") => self.act(Role::Url, arg),
            Some((host, _)) if !host.is_empty() && !host.contains('/') => {
                self.shell.analysis.url(&format!("ssh://{host}"));
            }
            _ => self.shell.touch(arg, self.usage(Access::Unknown, false), &self.scope),
        }
    }
}

/// The host of `localhost:$PORT/a` is known, though its port is not.
fn without_port(url: &str) -> String {
    match url.split_once(":$") {
        Some((host, rest)) => host.to_owned() + rest.find('/').map_or("", |path| &rest[path..]),
        None => url.into(),
    }
}
