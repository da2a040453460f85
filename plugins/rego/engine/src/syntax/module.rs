//! The package, the imports and the rules.

use super::{
    lexer::Kind,
    parser::{Parsed, Parser, V1_KEYWORDS},
};
use crate::ast::{Branch, Import, Literal, Module, Rule, RuleKind, Term, TermKind};

impl Parser<'_> {
    pub fn module(mut self) -> Parsed<Module> {
        let package_line = self.token.line;
        self.expect("package")?;
        let package = self.dotted_name("the package's name")?;
        let (mut imports, mut rules) = (Vec::new(), Vec::new());
        while self.token.kind != Kind::End {
            if self.is_at("import") {
                self.import(&mut imports)?;
            } else {
                self.rule(&mut rules)?;
            }
        }
        let Self { file, is_v0, has_future_not, .. } = self;
        Ok(Module { file, package, package_line, imports, rules, is_v0, has_future_not })
    }

    fn dotted_name(&mut self, what: &str) -> Parsed<Vec<String>> {
        let line = self.token.line;
        let mut names = vec![self.name(what)?];
        for key in self.keys()? {
            match key.as_constant().and_then(|key| key.as_str()) {
                Some(name) => names.push(name.into()),
                None => return Err(self.error(line, format!("{what} may hold only strings"))),
            }
        }
        Ok(names)
    }

    fn import(&mut self, imports: &mut Vec<Import>) -> Parsed<()> {
        let line = self.advance().line;
        let path = self.dotted_name("the path to import")?;
        match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["rego", "v1"] if self.is_v0 => return Err(self.error(line, "this module is not v0")),
            ["rego", "v1"] => {}
            ["future", "keywords"] => self.imported_keywords.extend(V1_KEYWORDS),
            ["future", "keywords", "not"] => self.has_future_not = true,
            ["future", "keywords", "every"] => self.imported_keywords.extend(["every", "in"]),
            ["future", "keywords", word] if V1_KEYWORDS.contains(&word) => {
                self.imported_keywords.extend(V1_KEYWORDS.iter().filter(|known| **known == word));
            }
            [root @ ("data" | "input"), ..] => {
                let last = path.last().cloned().unwrap_or_default();
                let alias = if self.accept("as") { self.name("a name")? } else { last };
                let hides_root = matches!(&*alias, "data" | "input") && path != [&*alias];
                if hides_root {
                    let message = format!("this import from `{root}` would hide `{alias}`");
                    return Err(self.error(line, message));
                }
                if imports.iter().any(|other| other.alias == alias && other.path != path) {
                    return Err(self.error(line, format!("another import is named `{alias}`")));
                }
                imports.push(Import { line, path, alias });
            }
            _ => {
                let known = "`data`, `input`, `rego.v1` or `future.keywords`";
                let message =
                    format!("expected an import of {known}, but found `{}`", path.join("."));
                return Err(self.error(line, message));
            }
        }
        Ok(())
    }

    fn rule(&mut self, rules: &mut Vec<Rule>) -> Parsed<()> {
        let line = self.token.line;
        let is_default = self.accept("default");
        // Or else v0 would read `allow := true if { … }` as two rules, the first with no body.
        if self.token.text == "if" && !self.is_followed_by('.') {
            return Err(self.expected("a rule"));
        }
        let name = self.name("a rule")?;
        let mut path = self.keys()?;
        if matches!(&*name, "input" | "data") {
            return Err(self.error(line, format!("a rule may not be named `{name}`")));
        }
        let has_parameters = self.token.is_adjacent && self.accept("(");
        let parameters = if has_parameters { self.list(")")? } else { Vec::new() };
        let (mut kind, mut value) = match parameters.is_empty() {
            true if self.accept("contains") => (RuleKind::Contains, Some(self.expression()?)),
            true => (RuleKind::Value, self.head_value()?),
            false => (RuleKind::Function(parameters), self.head_value()?),
        };
        if self.is_v0 && value.is_none() && path.len() == 1 && !has_parameters && !self.is_at("if")
        {
            (kind, value) = (RuleKind::Contains, path.pop());
        }
        let body = self.rule_body()?;
        if value.is_none() && body.is_empty() && !has_parameters {
            return Err(self.expected(&format!("`if`, `:=` or `contains` after `{name}`")));
        }
        let value = value.unwrap_or_else(|| truth(line));
        let head = Rule { line, is_default, name, path, kind, branches: Vec::new() };
        let mut first = Branch { line, value, body };
        // In `p { a } { b }`, each body is a definition with the same head.
        loop {
            let value = first.value.clone();
            let rule = Rule { branches: self.else_chain(first)?, ..head.clone() };
            check(&rule).map_err(|problem| self.error(line, problem))?;
            rules.push(rule);
            if !self.is_at("{") {
                return Ok(());
            }
            first = Branch { line: self.token.line, value, body: self.block()? };
        }
    }

    fn else_chain(&mut self, first: Branch) -> Parsed<Vec<Branch>> {
        let mut branches = vec![first];
        while self.is_at("else") {
            let line = self.advance().line;
            let (value, body) = (self.head_value()?, self.rule_body()?);
            if value.is_none() && body.is_empty() {
                return Err(self.expected("`:=` or `if` after `else`"));
            }
            branches.push(Branch { line, value: value.unwrap_or_else(|| truth(line)), body });
        }
        Ok(branches)
    }

    fn head_value(&mut self) -> Parsed<Option<Term>> {
        if self.accept(":=") || self.accept("=") { self.expression().map(Some) } else { Ok(None) }
    }

    fn rule_body(&mut self) -> Parsed<Vec<Literal>> {
        if self.accept("if") {
            if !self.is_at("{") {
                return Ok(vec![self.literal()?]);
            }
            return self.attempt(Self::whole_block).or_else(|error| match self.literal() {
                Ok(literal) if !literal.is_bare_collection() => Ok(vec![literal]),
                _ => Err(error),
            });
        }
        match self.is_at("{") {
            true if self.is_v0 => self.block(),
            true => Err(self.expected("`if` before the rule's body")),
            false => Ok(Vec::new()),
        }
    }
}

fn truth(line: u32) -> Term {
    Term { line, kind: TermKind::Constant(true.into()) }
}

fn check(rule: &Rule) -> Result<(), &'static str> {
    let has_variable_key = rule.path.iter().any(|key| key.as_constant().is_none());
    let is_partial = has_variable_key || matches!(rule.kind, RuleKind::Contains);
    let has_else = rule.branches.len() > 1;
    if has_variable_key && matches!(rule.kind, RuleKind::Function(_)) {
        Err("a function's name may not hold a variable")
    } else if has_else && is_partial {
        Err("`else` cannot follow a rule that has `contains` or a variable key")
    } else if rule.is_default && is_partial {
        Err("a default cannot have `contains` or a variable key")
    } else if rule.is_default && (has_else || !rule.branches[0].body.is_empty()) {
        Err("a default cannot have a body")
    } else if rule.is_default && !is_closed(&rule.branches[0].value) {
        Err("a default's value cannot hold a variable, a reference or a call")
    } else {
        Ok(())
    }
}

fn is_closed(term: &Term) -> bool {
    match &term.kind {
        TermKind::Var(_) | TermKind::Ref(..) | TermKind::Call { .. } => false,
        TermKind::Array(items) | TermKind::Set(items) => items.iter().all(is_closed),
        TermKind::Object(entries) => {
            entries.iter().all(|(key, value)| is_closed(key) && is_closed(value))
        }
        _ => true,
    }
}
