//! Which parts of a request an expression can reach.

use std::{collections::BTreeMap, fmt};

use cedar_policy_core::{
    ast::{Expr, ExprKind, Var, is_normalized_ident},
    parser::Loc,
};
use smol_str::SmolStr;

/// A variable and the attributes that follow it, such as `context.arguments.amount`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub root: Var,
    pub keys: Vec<SmolStr>,
}

/// One use of a variable. Cedar cannot compute an attribute's name, so these are all there are.
pub struct Access {
    pub path: Path,
    /// How many of the last keys `has` only tests for. With none, the whole value is used.
    pub tested: usize,
    pub loc: Option<Loc>,
}

/// The parts of a record that are reached, and so have to be built.
#[derive(Clone, Default)]
pub struct Wanted {
    /// All that is beneath it is too.
    pub whole: bool,
    /// A `has` tests for it.
    pub is_tested: bool,
    pub keys: BTreeMap<SmolStr, Wanted>,
}

impl Path {
    pub fn of(mut expr: &Expr) -> Option<Self> {
        let mut keys = Vec::new();
        while let ExprKind::GetAttr { expr: inner, attr } = expr.expr_kind() {
            keys.insert(0, attr.clone());
            expr = inner;
        }
        let ExprKind::Var(root) = expr.expr_kind() else { return None };
        Some(Self { root: *root, keys })
    }

    /// The keys within the context, if that is its root.
    pub fn in_context(&self) -> Option<Vec<&str>> {
        (self.root == Var::Context).then(|| self.keys.iter().map(SmolStr::as_str).collect())
    }

    pub fn first(&self, keys: usize) -> Self {
        Self { root: self.root, keys: self.keys.iter().take(keys).cloned().collect() }
    }

    /// The `has` that makes it safe to read.
    pub fn guard(&self) -> String {
        let parent = self.first(self.keys.len().saturating_sub(1));
        match self.keys.last() {
            Some(key) if !is_normalized_ident(key) => format!("{parent} has {:?}", key.as_str()),
            key => format!("{parent} has {}", key.map_or("", SmolStr::as_str)),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root)?;
        self.keys.iter().try_for_each(|key| match is_normalized_ident(key) {
            true => write!(f, ".{key}"),
            false => write!(f, "[{:?}]", key.as_str()),
        })
    }
}

impl Access {
    pub fn all_in(expr: &Expr) -> Vec<Self> {
        let (mut found, mut pending) = (Vec::new(), vec![expr]);
        while let Some(expr) = pending.pop() {
            let (base, tested): (&Expr, Vec<SmolStr>) = match expr.expr_kind() {
                ExprKind::HasAttr { expr, attr } => (expr, vec![attr.clone()]),
                ExprKind::ExtHasAttr { expr, attrs } => (expr, attrs.iter().cloned().collect()),
                _ => (expr, Vec::new()),
            };
            match Path::of(base) {
                Some(mut path) => {
                    path.keys.extend_from_slice(&tested);
                    found.push(Self {
                        path,
                        tested: tested.len(),
                        loc: expr.source_loc().cloned(),
                    });
                }
                None => pending.extend(operands(expr).into_iter().rev()),
            }
        }
        found
    }

    /// The keys of the value that is read.
    fn read_keys(&self) -> &[SmolStr] {
        &self.path.keys[..self.path.keys.len() - self.tested]
    }

    /// Whether it reads the value at these keys of the context, or something beneath it.
    pub fn enters(&self, keys: &[SmolStr]) -> bool {
        self.path.root == Var::Context && self.read_keys().starts_with(keys)
    }

    /// Whether its answer depends on the value at these keys of the context.
    pub fn depends_on(&self, keys: &[SmolStr]) -> bool {
        let encloses = self.tested == 0 && keys.starts_with(&self.path.keys);
        self.enters(keys) || (self.path.root == Var::Context && encloses)
    }
}

fn operands(expr: &Expr) -> Vec<&Expr> {
    match expr.expr_kind() {
        ExprKind::Lit(_) | ExprKind::Var(_) | ExprKind::Slot(_) | ExprKind::Unknown(_) => vec![],
        ExprKind::If { test_expr, then_expr, else_expr } => vec![test_expr, then_expr, else_expr],
        ExprKind::And { left, right } | ExprKind::Or { left, right } => vec![left, right],
        ExprKind::BinaryApp { arg1, arg2, .. } => vec![arg1, arg2],
        ExprKind::UnaryApp { arg: expr, .. }
        | ExprKind::GetAttr { expr, .. }
        | ExprKind::HasAttr { expr, .. }
        | ExprKind::ExtHasAttr { expr, .. }
        | ExprKind::Like { expr, .. }
        | ExprKind::Is { expr, .. } => vec![expr],
        ExprKind::ExtensionFunctionApp { args: items, .. } | ExprKind::Set(items) => {
            items.iter().collect()
        }
        ExprKind::Record(fields) => fields.values().collect(),
    }
}

static WHOLE: Wanted = Wanted { whole: true, is_tested: false, keys: BTreeMap::new() };

impl Wanted {
    pub fn whole() -> &'static Self {
        &WHOLE
    }

    pub fn of_context<'a>(accesses: impl IntoIterator<Item = &'a Access>) -> Self {
        let mut root = Self::default();
        for access in accesses.into_iter().filter(|access| access.path.root == Var::Context) {
            let mut node = &mut root;
            for (depth, key) in access.path.keys.iter().enumerate() {
                let whole = node.whole;
                node = node.keys.entry(key.clone()).or_insert(Self { whole, ..Self::default() });
                node.is_tested |= depth >= access.read_keys().len();
            }
            if access.tested == 0 {
                node.want_all();
            }
        }
        root
    }

    fn want_all(&mut self) {
        self.whole = true;
        self.keys.values_mut().for_each(Self::want_all);
    }

    pub fn has(&self, keys: &[&str]) -> bool {
        keys.iter().try_fold(self, |own, key| own.get(key)).is_some()
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.keys.get(key).or(self.whole.then_some(&WHOLE))
    }
}
