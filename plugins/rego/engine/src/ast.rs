//! A Rego module as it was written. Names are not resolved, and lines count from 1.

use crate::Value;

/// One source file.
#[derive(Clone, Debug)]
pub struct Module {
    /// The index that was given to [`parse`](crate::parse).
    pub file: usize,
    /// `package a.b` is `["a", "b"]`.
    pub package: Vec<String>,
    pub package_line: u32,
    /// The imports of `data` and `input`. Those of `rego.v1` and `future` only steer the parser.
    pub imports: Vec<Import>,
    pub rules: Vec<Rule>,
    /// Whether the file is in the syntax from before OPA 1.0.
    pub is_v0: bool,
    /// Whether the file imports `future.keywords.not`. Without it, `not f(input.a)` is undefined
    /// when `input.a` is, since the arguments are evaluated outside the negation.
    pub has_future_not: bool,
}

#[derive(Clone, Debug)]
pub struct Import {
    pub line: u32,
    /// Starts with `data` or `input`.
    pub path: Vec<String>,
    /// The name after `as`, or else the last of `path`.
    pub alias: String,
}

/// One definition of a rule or function.
#[derive(Clone, Debug)]
pub struct Rule {
    pub line: u32,
    pub is_default: bool,
    /// `a` in `a.b[c] := 1`.
    pub name: String,
    /// `"b"` and `c` in `a.b[c] := 1`.
    pub path: Vec<Term>,
    pub kind: RuleKind,
    /// The head's value and body, then one for each `else`. Never empty.
    pub branches: Vec<Branch>,
}

#[derive(Clone, Debug)]
pub enum RuleKind {
    /// `p := value`, `p if …` or `p[key] := value`.
    Value,
    /// `p contains value`, or v0's `p[value] { … }`.
    Contains,
    /// `f(parameters) := value`, with at least one parameter.
    Function(Vec<Term>),
}

#[derive(Clone, Debug)]
pub struct Branch {
    /// The line of the head or of the `else`.
    pub line: u32,
    /// The constant `true` where none is written.
    pub value: Term,
    /// Empty where none is written.
    pub body: Vec<Literal>,
}

/// One expression of a body.
#[derive(Clone, Debug)]
pub struct Literal {
    pub line: u32,
    pub is_negated: bool,
    pub kind: LiteralKind,
    pub with: Vec<With>,
}

#[derive(Clone, Debug)]
pub enum LiteralKind {
    /// Holds if the term is defined and not `false`.
    Term(Term),
    /// `left := right`.
    Assign(Term, Term),
    /// `left = right`.
    Unify(Term, Term),
    /// `some a, b`.
    Some(Vec<String>),
    /// `some key, value in collection`.
    SomeIn { key: Option<Term>, value: Term, collection: Term },
    /// `every key, value in collection { body }`.
    Every { key: Option<String>, value: String, collection: Term, body: Vec<Literal> },
    /// `not { body }`, which holds if the body does not. The literal's `is_negated` is false.
    Not(Vec<Literal>),
}

/// `with target as value`.
#[derive(Clone, Debug)]
pub struct With {
    pub target: Term,
    pub value: Term,
}

#[derive(Clone, Debug)]
pub struct Term {
    pub line: u32,
    pub kind: TermKind,
}

#[derive(Clone, Debug)]
pub enum TermKind {
    /// A scalar, or a collection that holds only constants.
    Constant(Value),
    /// A variable, `_`, `input`, `data`, or the name of a rule or import.
    Var(String),
    /// `input.a[i]` is `Var("input")` with the keys `"a"` and `i`. There is at least one key.
    Ref(Box<Term>, Vec<Term>),
    Array(Vec<Term>),
    Set(Vec<Term>),
    Object(Vec<(Term, Term)>),
    /// A function's dotted name and its arguments. An infix operator is a call of `plus`, `minus`,
    /// `mul`, `div`, `rem`, `and`, `or`, `equal`, `neq`, `lt`, `lte`, `gt`, `gte`,
    /// `internal.member_2` or `internal.member_3`, with `is_infix` set.
    Call {
        name: String,
        arguments: Vec<Term>,
        is_infix: bool,
    },
    ArrayComprehension(Box<Term>, Vec<Literal>),
    SetComprehension(Box<Term>, Vec<Literal>),
    ObjectComprehension(Box<(Term, Term)>, Vec<Literal>),
    /// `$"text {term}"`, with its text as constant strings.
    Template(Vec<Term>),
}

impl Term {
    pub fn as_constant(&self) -> Option<&Value> {
        match &self.kind {
            TermKind::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The names in `a.b["c"]`, if the term is a variable followed only by constant strings.
    pub fn as_names(&self) -> Option<Vec<&str>> {
        match &self.kind {
            TermKind::Var(name) => Some(vec![name]),
            TermKind::Ref(head, keys) => {
                let mut names = head.as_names()?;
                for key in keys {
                    let Value::String(name) = key.as_constant()? else { return None };
                    names.push(name);
                }
                Some(names)
            }
            _ => None,
        }
    }
}
