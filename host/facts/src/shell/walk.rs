//! Follows lists, pipelines and compound commands, and where each could be running.

use brush_parser::{Token, ast};

use super::{NESTING_MAX, TOO_DEEP, expand::Kind, lex::lex, script::Script, with_room};
use crate::{
    Access, Effects,
    analysis::{Analysis, Usage},
    paths::Path,
};

const DIRECTORIES_MAX: usize = 16;

pub struct Shell<'a, 'b> {
    pub analysis: &'a mut Analysis<'b>,
    /// Set by a word, for the command that it belongs to.
    pub(super) reads_secret_variable: bool,
    depth: usize,
}

/// What a command inherits.
#[derive(Clone)]
pub struct Scope {
    pub directories: Vec<Path>,
    pub upstream: Effects,
    /// Its standard input, if that is written out in the call.
    pub input: Option<std::rc::Rc<str>>,
}

/// The directories that the shell could be in after a command.
#[derive(Clone)]
pub struct Flow {
    pub on_success: Vec<Path>,
    /// The possible directories, whether the command succeeds or fails.
    pub anyhow: Vec<Path>,
}

impl Scope {
    pub fn at(directory: Path) -> Self {
        Self { directories: vec![directory], upstream: Effects::default(), input: None }
    }

    pub fn moved_to(&self, directories: &[Path]) -> Self {
        Self { directories: directories.into(), ..self.clone() }
    }

    pub fn unmoved(&self) -> Flow {
        Flow::either_way(self.directories.clone())
    }
}

impl Flow {
    pub fn either_way(directories: Vec<Path>) -> Self {
        Self { on_success: directories.clone(), anyhow: directories }
    }
}

impl<'a, 'b> Shell<'a, 'b> {
    pub fn new(analysis: &'a mut Analysis<'b>) -> Self {
        Self { analysis, reads_secret_variable: false, depth: 0 }
    }

    pub fn source(&mut self, text: &str, scope: &Scope) -> Flow {
        if !self.analysis.spend(text.len()) {
            return scope.unmoved();
        }
        self.script(&lex(text, self.depth), scope)
    }

    /// Goes one level deeper, and comes back to the current command.
    pub fn nested(&mut self, scope: &Scope, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        if self.depth > NESTING_MAX {
            self.analysis.past_limit(TOO_DEEP);
            return scope.unmoved();
        }
        let command = self.analysis.command;
        self.depth += 1;
        let flow = with_room(|| walk(self));
        self.depth -= 1;
        self.analysis.command = command;
        flow
    }

    pub fn union(&mut self, mut known: Vec<Path>, more: &[Path]) -> Vec<Path> {
        for directory in more {
            if !self.analysis.spend(1 + directory.size() / 8) || known.contains(directory) {
                continue;
            }
            if known.len() == DIRECTORIES_MAX {
                self.analysis.opaque("it could be in too many directories");
                break;
            }
            known.push(directory.clone());
        }
        known
    }

    /// The effects of every command from the `first` on.
    pub(super) fn effects_since(&mut self, first: usize) -> Effects {
        let commands = self.analysis.commands().iter().skip(first);
        commands.fold(Effects::default(), |all, command| all.with(command.effects))
    }

    pub(super) fn script(&mut self, script: &Script, scope: &Scope) -> Flow {
        self.nested(scope, |shell| {
            shell.analysis.command = None;
            match script.flaw {
                Some(TOO_DEEP) => shell.analysis.past_limit(TOO_DEEP),
                Some(flaw) => shell.analysis.opaque(flaw),
                None => {}
            }
            if !script.parsing_work().is_some_and(|work| shell.analysis.spend(work)) {
                shell.analysis.past_limit("it is past the limit on compound commands");
                return shell.salvage(script, scope);
            }
            script.parsed(|program| match program {
                Some(program) => {
                    let items = program.complete_commands.iter().flat_map(|list| &list.0);
                    shell.items(script, items, scope)
                }
                None => {
                    shell.analysis.opaque("it does not parse");
                    shell.salvage(script, scope)
                }
            })
        })
    }

    /// Guesses at the commands of a script with no tree, so that a rule can still deny them.
    fn salvage(&mut self, script: &Script, scope: &Scope) -> Flow {
        let is_keyword = |token: &&Token| {
            ["!", "{", "if", "then", "elif", "else", "while", "until", "do"]
                .contains(&token.to_str())
        };
        for run in script.tokens.split(|token| matches!(token, Token::Operator(..))) {
            let tokens = run.iter().skip_while(is_keyword);
            let words = tokens.filter_map(|token| script.words.get(&token.location().start.index));
            self.guess(words, scope);
        }
        scope.unmoved()
    }

    fn list(&mut self, script: &Script, list: &ast::CompoundList, scope: &Scope) -> Flow {
        self.items(script, list.0.iter(), scope)
    }

    fn items<'t>(
        &mut self,
        script: &Script,
        items: impl Iterator<Item = &'t ast::CompoundListItem>,
        scope: &Scope,
    ) -> Flow {
        let mut flow = scope.unmoved();
        for ast::CompoundListItem(chain, separator) in items {
            let scope = scope.moved_to(&flow.anyhow);
            flow = self.chain(script, chain, &scope);
            if matches!(separator, ast::SeparatorOperator::Async) {
                flow = scope.unmoved();
            }
        }
        flow
    }

    fn chain(&mut self, script: &Script, chain: &ast::AndOrList, scope: &Scope) -> Flow {
        let mut flow = self.pipeline(script, &chain.first, scope);
        for link in &chain.additional {
            flow = match link {
                ast::AndOr::And(pipeline) => {
                    let next = self.pipeline(script, pipeline, &scope.moved_to(&flow.on_success));
                    Flow { anyhow: self.union(flow.anyhow, &next.anyhow), ..next }
                }
                ast::AndOr::Or(pipeline) => {
                    let next = self.pipeline(script, pipeline, &scope.moved_to(&flow.anyhow));
                    Flow { on_success: self.union(flow.on_success, &next.on_success), ..next }
                }
            };
        }
        flow
    }

    fn pipeline(&mut self, script: &Script, pipeline: &ast::Pipeline, scope: &Scope) -> Flow {
        let (mut stage, mut flow) = (scope.clone(), scope.unmoved());
        for command in &pipeline.seq {
            let first = self.analysis.commands().len();
            flow = self.command(script, command, &stage);
            stage.upstream = stage.upstream.with(self.effects_since(first));
            stage.input = None;
        }
        if pipeline.bang || pipeline.seq.len() > 1 {
            // The last stage runs in this shell under zsh, and in a subshell under bash.
            return Flow::either_way(self.union(flow.anyhow, &scope.directories));
        }
        flow
    }

    fn command(&mut self, script: &Script, command: &ast::Command, scope: &Scope) -> Flow {
        if !self.analysis.spend(scope.directories.iter().map(|path| 1 + path.size() / 8).sum()) {
            return scope.unmoved();
        }
        self.analysis.command = None;
        let (body, redirects) = match command {
            ast::Command::Simple(simple) => return self.simple(script, simple, scope),
            ast::Command::Compound(body, redirects) => (body, redirects),
            ast::Command::Function(function) => {
                self.analysis.opaque("it defines a function");
                (&function.body.0, &function.body.1)
            }
            ast::Command::ExtendedTest(test, redirects) => {
                return self.redirected(script, redirects, scope, |shell, scope| {
                    shell.test(script, &test.expr, scope);
                    scope.unmoved()
                });
            }
        };
        self.redirected(script, redirects, scope, |shell, scope| {
            shell.compound(script, body, scope)
        })
    }

    fn compound(&mut self, script: &Script, body: &ast::CompoundCommand, scope: &Scope) -> Flow {
        use ast::CompoundCommand as Compound;
        match body {
            Compound::BraceGroup(group) => self.list(script, &group.list, scope),
            Compound::Subshell(subshell) => {
                self.list(script, &subshell.list, scope);
                scope.unmoved()
            }
            Compound::IfClause(clause) => {
                let others = clause.elses.iter().flatten();
                let others = others.flat_map(|other| other.condition.iter().chain([&other.body]));
                self.any_of(
                    script,
                    [&clause.condition, &clause.then].into_iter().chain(others),
                    scope,
                )
            }
            Compound::CaseClause(clause) => {
                let patterns = clause.cases.iter().flat_map(|case| &case.patterns);
                for word in [&clause.value].into_iter().chain(patterns) {
                    self.operand(script, word, scope);
                }
                self.any_of(script, clause.cases.iter().filter_map(|case| case.cmd.as_ref()), scope)
            }
            Compound::ForClause(clause) => {
                self.loop_variable(script, clause, scope);
                self.repeat(script, &[&clause.body.list], scope)
            }
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => {
                self.repeat(script, &[&clause.0, &clause.1.list], scope)
            }
            Compound::Coprocess(coprocess) => {
                self.analysis.opaque("it starts a coprocess");
                self.command(script, &coprocess.body, scope);
                scope.unmoved()
            }
            Compound::Arithmetic(_) | Compound::ArithmeticForClause(_) => {
                self.analysis.opaque("it does arithmetic, which can assign and run");
                scope.unmoved()
            }
        }
    }

    /// Lists of which any may run, in this order.
    fn any_of<'t>(
        &mut self,
        script: &Script,
        lists: impl Iterator<Item = &'t ast::CompoundList>,
        scope: &Scope,
    ) -> Flow {
        let mut directories = scope.directories.clone();
        for list in lists {
            let flow = self.list(script, list, &scope.moved_to(&directories));
            directories = self.union(directories, &flow.anyhow);
        }
        Flow::either_way(directories)
    }

    fn repeat(&mut self, script: &Script, lists: &[&ast::CompoundList], scope: &Scope) -> Flow {
        let flow = self.any_of(script, lists.iter().copied(), scope);
        if flow.anyhow != scope.directories {
            self.analysis.opaque("it changes directory in a loop");
        }
        flow
    }

    fn test(&mut self, script: &Script, test: &ast::ExtendedTestExpr, scope: &Scope) {
        use ast::{ExtendedTestExpr as Test, UnaryPredicate as Unary};
        let mut left = vec![test];
        while let Some(test) = left.pop() {
            let (words, predicate) = match test {
                Test::And(a, b) | Test::Or(a, b) => {
                    left.extend([&**b, &**a]);
                    continue;
                }
                Test::Not(inner) | Test::Parenthesized(inner) => {
                    left.push(inner);
                    continue;
                }
                Test::UnaryTest(Unary::StringHasZeroLength | Unary::StringHasNonZeroLength, a) => {
                    (vec![a], String::new())
                }
                Test::UnaryTest(predicate, a) => (vec![a], predicate.to_string()),
                Test::BinaryTest(predicate, a, b) => (vec![a, b], predicate.to_string()),
            };
            for word in words {
                let arg = self.operand(script, word, scope);
                let evaluates =
                    ["-v", "-R", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"].contains(&&*predicate);
                if evaluates && arg.text.parse::<i64>().is_err() && arg.kind != Kind::Status {
                    self.analysis.opaque("it does arithmetic, which can assign and run");
                } else if !evaluates && predicate.starts_with('-') {
                    self.touch(&arg, Usage::listed(Access::Read), scope);
                }
            }
        }
    }
}
