//! A simple command: its words, its variables and its redirects.

use brush_parser::ast;

use super::{
    Arg, Flow, Scope, Shell,
    expand::Kind,
    script::{Script, Word},
};
use crate::{
    Access, Command, Effect, Redirect, Variable,
    analysis::Usage,
    programs::{self, is_harmless_variable},
};

/// A command with its substitutions run.
#[derive(Default)]
struct Expanded<'s> {
    args: Vec<Arg>,
    variables: Vec<Arg>,
    redirects: Vec<(Redirect, Arg, Opens)>,
    /// Each `>(…)`, to run on the command's output.
    readers: Vec<&'s Script>,
}

#[derive(Clone, Copy, PartialEq)]
enum Opens {
    File(Access),
    Text,
    Nothing,
    /// Something that a later `/dev/stdout` could open again, for writing.
    Reopenable,
}

impl Shell<'_, '_> {
    pub(super) fn simple(
        &mut self,
        script: &Script,
        command: &ast::SimpleCommand,
        scope: &Scope,
    ) -> Flow {
        use ast::CommandPrefixOrSuffixItem as Item;
        let (first, mut expanded) = (self.analysis.commands().len(), Expanded::default());
        let name = command.word_or_name.clone().map(Item::Word);
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0).map(|item| (item, true));
        let suffix = name.iter().chain(command.suffix.iter().flat_map(|suffix| &suffix.0));
        for (item, assigns) in prefix.chain(suffix.map(|item| (item, false))) {
            let word = match item {
                Item::IoRedirect(redirect) => {
                    self.redirect(script, redirect, scope, &mut expanded);
                    continue;
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => script.word(word),
                Item::ProcessSubstitution(..) => None,
            };
            match word {
                Some(word) if assigns => {
                    expanded.variables.push(self.expand_whole(word, scope, &mut expanded.readers));
                }
                Some(word) => expanded.args.extend(self.expand(word, scope, &mut expanded.readers)),
                None => self.analysis.opaque("it does not parse"),
            }
        }
        self.run(expanded, first, scope, |shell, args, scope| programs::invoke(shell, args, scope))
    }

    /// A compound command. Its redirects stand as a command of their own, with no words.
    pub(super) fn redirected(
        &mut self,
        script: &Script,
        redirects: &Option<ast::RedirectList>,
        scope: &Scope,
        body: impl FnOnce(&mut Self, &Scope) -> Flow,
    ) -> Flow {
        let Some(redirects) = redirects else {
            return self.nested(scope, |shell| body(shell, scope));
        };
        let (first, mut expanded) = (self.analysis.commands().len(), Expanded::default());
        for redirect in &redirects.0 {
            self.redirect(script, redirect, scope, &mut expanded);
        }
        self.run(expanded, first, scope, |shell, _, scope| {
            let flow = shell.nested(scope, |shell| body(shell, scope));
            Flow { anyhow: shell.union(flow.anyhow, &scope.directories), ..flow }
        })
    }

    pub(super) fn guess<'s>(&mut self, words: impl Iterator<Item = &'s Word>, scope: &Scope) {
        let (first, mut expanded) = (self.analysis.commands().len(), Expanded::default());
        for word in words {
            expanded.args.extend(self.expand(word, scope, &mut expanded.readers));
        }
        let assigned = expanded.args.iter().take_while(|arg| arg.text.contains('=')).count();
        expanded.args.drain(..assigned);
        if !expanded.args.is_empty() {
            self.run(expanded, first, scope, |shell, args, scope| {
                programs::invoke(shell, args, scope)
            });
        }
    }

    /// A word of a test or a `case`.
    pub(super) fn operand(&mut self, script: &Script, word: &ast::Word, scope: &Scope) -> Arg {
        let mut readers = Vec::new();
        let arg = match script.word(word) {
            Some(word) => self.expand_whole(word, scope, &mut readers),
            None => Arg::of_kind(&word.value, Kind::Unknown),
        };
        if !matches!(arg.kind, Kind::Known | Kind::Status) {
            self.unknown(&arg);
        }
        arg
    }

    pub(super) fn loop_variable(
        &mut self,
        script: &Script,
        clause: &ast::ForClauseCommand,
        scope: &Scope,
    ) {
        // Programs do not take their settings from short lower-case names.
        let name = &clause.variable_name;
        if name == "_" || name == "path" || name.contains(char::is_uppercase) {
            self.analysis.opaque("its loop assigns a variable that could change what runs");
        }
        for word in clause.values.iter().flatten().filter_map(|word| script.word(word)) {
            for arg in self.expand(word, scope, &mut Vec::new()) {
                if arg.kind != Kind::Known {
                    self.unknown(&arg);
                } else if arg.is_glob() || arg.text.contains(['/', '.']) {
                    self.touch(&arg, Access::Read, scope);
                }
            }
        }
    }

    /// Starts a command's record.
    #[must_use]
    pub fn begin(&mut self, args: &[Arg], scope: &Scope) -> bool {
        self.analysis.begin(Command {
            words: args.iter().map(|arg| arg.text.clone()).collect(),
            directories: scope
                .directories
                .iter()
                .map(|path| path.normalised().to_string())
                .collect(),
            upstream: scope.upstream,
            ..Command::default()
        })
    }

    pub fn unknown(&mut self, arg: &Arg) {
        self.analysis.opaque(format_args!("`{:.80}` is known only when it runs", arg.text));
    }

    /// `NAME=value`, before a command or as an operand.
    pub fn assign(&mut self, arg: &Arg) {
        let (name, value) = arg.text.split_once('=').unwrap_or((&arg.text, ""));
        if !arg.is_exact() {
            self.unknown(arg);
        } else if !is_harmless_variable(name, value) {
            self.analysis.opaque(format_args!("the variable `{name:.80}` could change what runs"));
        }
        if let Some(command) = self.analysis.current() {
            command.variables.push(Variable { name: name.into(), value: value.into() });
        }
    }

    /// Records the file that `arg` names, from each directory that the command could be in.
    pub fn touch(&mut self, arg: &Arg, usage: impl Into<Usage>, scope: &Scope) {
        let usage: Usage = usage.into();
        let is_stream = match arg.text.as_str() {
            "/dev/null" => usage.access != Access::Delete && !usage.recursive,
            "/dev/stdout" | "/dev/stderr" => usage.access == Access::Write && !usage.recursive,
            "/dev/stdin" => usage.access == Access::Read,
            _ => false,
        };
        match &arg.kind {
            Kind::Pipe => {}
            Kind::Known
                if is_stream || (arg.text == "/dev/null" && usage.access == Access::Read) => {}
            Kind::Found(paths) => programs::touch_found(self.analysis, paths, usage),
            _ if arg.text.starts_with('/') => {
                self.analysis.path(&arg.path_from(&Default::default()), usage);
            }
            _ => {
                for directory in &scope.directories {
                    if self.analysis.spend(directory.size() / 8) {
                        self.analysis.path(&arg.path_from(directory), usage);
                    }
                }
            }
        }
    }

    /// `first` is the first of the commands that its substitutions ran.
    fn run(
        &mut self,
        expanded: Expanded<'_>,
        first: usize,
        scope: &Scope,
        body: impl FnOnce(&mut Self, &[Arg], &Scope) -> Flow,
    ) -> Flow {
        let mut inner = scope.clone();
        inner.upstream = scope.upstream.with(self.effects_since(first));
        if !self.begin(&expanded.args, &inner) {
            return scope.unmoved();
        }
        expanded.variables.iter().for_each(|variable| self.assign(variable));
        for (redirect, target, opens) in expanded.redirects {
            self.open(&target, opens, &mut inner);
            if let Some(command) = self.analysis.current() {
                command.redirects.push(redirect);
            }
        }
        let prints = expanded
            .args
            .first()
            .is_some_and(|program| matches!(&*program.text, "echo" | "printf"));
        if std::mem::take(&mut self.reads_secret_variable) && prints {
            self.analysis.effect(Effect::Environment);
        }
        let flow = body(self, &expanded.args, &inner);
        if !expanded.readers.is_empty() {
            inner.upstream = inner.upstream.with(self.effects_since(first));
            expanded.readers.iter().for_each(|reader| drop(self.script(reader, &inner)));
        }
        flow
    }

    fn open(&mut self, target: &Arg, opens: Opens, scope: &mut Scope) {
        if target.kind == Kind::Unknown || (target.kind == Kind::Status && opens != Opens::Text) {
            self.unknown(target);
        }
        let socket = ["/dev/tcp/", "/dev/udp/"].iter().find_map(|d| target.text.strip_prefix(d));
        match (opens, socket) {
            (Opens::File(_), Some(address)) => {
                self.analysis.url(&format!("tcp://{}", address.replacen('/', ":", 1)));
                scope.upstream.add(Effect::Network);
            }
            (Opens::File(access), None) => self.touch(target, access, scope),
            (Opens::Text, _) => scope.input = Some(target.text.as_str().into()),
            (Opens::Nothing, _) => {}
            (Opens::Reopenable, _) => {
                self.analysis.opaque("it puts an input on a descriptor other than 0");
                self.touch(target, Access::Read, scope);
            }
        }
    }

    fn redirect<'s>(
        &mut self,
        script: &'s Script,
        redirect: &ast::IoRedirect,
        scope: &Scope,
        expanded: &mut Expanded<'s>,
    ) {
        use ast::{IoFileRedirectTarget as Target, IoRedirect as Io};
        let (descriptor, operator, word) = match redirect {
            Io::File(number, kind, Target::Filename(word) | Target::Duplicate(word)) => {
                (*number, kind.to_string(), script.word(word))
            }
            Io::HereString(number, word) => (*number, "<<<".into(), script.word(word)),
            Io::OutputAndError(word, appends) => {
                (None, if *appends { "&>>" } else { "&>" }.into(), script.word(word))
            }
            Io::File(..) | Io::HereDocument(..) => (None, String::new(), None),
        };
        let Some(word) = word else { return self.analysis.opaque("it does not parse") };
        let targets = match operator.as_str() {
            "<<<" => vec![self.expand_whole(word, scope, &mut expanded.readers)],
            _ => self.expand(word, scope, &mut expanded.readers),
        };
        for target in targets {
            let source = target.text.strip_suffix('-').unwrap_or(&target.text);
            let duplicates = !target.text.is_empty() && source.bytes().all(|b| b.is_ascii_digit());
            let opens = match operator.as_str() {
                "<<<" => Opens::Text,
                "<" if descriptor.unwrap_or(0) == 0 => Opens::File(Access::Read),
                "<&" | ">&" if duplicates && source.parse() != Ok(0) => Opens::Nothing,
                "<" | "<&" => Opens::Reopenable,
                ">&" if duplicates => Opens::Reopenable,
                _ => Opens::File(Access::Write),
            };
            // Bash expands the file's name a second time after `>&`.
            if operator == ">&"
                && !source.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c))
            {
                self.unknown(&target);
            }
            let redirect = Redirect {
                operator: descriptor.map(|number| number.to_string()).unwrap_or_default()
                    + &operator,
                target: if opens == Opens::Text { String::new() } else { target.text.clone() },
            };
            expanded.redirects.push((redirect, target, opens));
        }
    }
}
