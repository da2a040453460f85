//! Tests of a part of the request against constants.

use cedar_policy_core::{
    ast::{BinaryOp, Expr, ExprKind, Literal},
    parser::Loc,
};
use lockgate_policy::Decimal;

use crate::{access::Path, source::one_line};

#[derive(Clone, PartialEq)]
pub enum Constant {
    Number(Decimal),
    Other(Literal),
}

#[derive(Clone, PartialEq)]
pub enum Relation {
    OneOf(Vec<Constant>),
    /// It is a set, and is searched for these.
    Contains(Vec<Constant>),
    Above {
        limit: Decimal,
        or_equal: bool,
    },
    Below {
        limit: Decimal,
        or_equal: bool,
    },
}

#[derive(Clone)]
pub struct Comparison {
    pub path: Path,
    pub relation: Relation,
}

impl Constant {
    pub fn of(expr: &Expr) -> Option<Self> {
        match expr.expr_kind() {
            ExprKind::Lit(Literal::Long(whole)) => Some(Self::Number((*whole).into())),
            ExprKind::Lit(other) => Some(Self::Other(other.clone())),
            ExprKind::ExtensionFunctionApp { fn_name, args }
                if fn_name.to_string() == "decimal" =>
            {
                let ExprKind::Lit(Literal::String(text)) = args.first()?.expr_kind() else {
                    return None;
                };
                text.parse().ok().filter(|_| !text.contains(['e', 'E'])).map(Self::Number)
            }
            _ => None,
        }
    }

    pub fn all_of(set: &Expr) -> Option<Vec<Self>> {
        let ExprKind::Set(items) = set.expr_kind() else { return None };
        items.iter().map(Self::of).collect()
    }

    /// As an argument would spell it. An entity is its id.
    pub fn json(&self) -> serde_json::Value {
        match self {
            Self::Number(number) => serde_json::from_str(&number.to_string()).unwrap_or_default(),
            Self::Other(Literal::Bool(flag)) => (*flag).into(),
            Self::Other(Literal::Long(whole)) => (*whole).into(),
            Self::Other(Literal::String(text)) => text.as_str().into(),
            Self::Other(Literal::EntityUID(uid)) => crate::values::id_of(uid).into(),
        }
    }
}

impl Comparison {
    pub fn of(expr: &Expr) -> Option<Self> {
        let (op, left, right): (&str, &Expr, &Expr) = match expr.expr_kind() {
            ExprKind::BinaryApp { op, arg1, arg2 } => (operator(*op)?, arg1, arg2),
            ExprKind::ExtensionFunctionApp { fn_name, args } => {
                let name = fn_name.to_string();
                let (op, _) = METHODS.iter().find(|(_, method)| *method == name)?;
                (op, args.first()?, args.get(1)?)
            }
            _ => return None,
        };
        let (path, other, is_first) = match Path::of(left) {
            Some(path) => (path, right, true),
            None => (Path::of(right)?, left, false),
        };
        let relation = match (op, is_first) {
            ("==", _) => Relation::OneOf(vec![Constant::of(other)?]),
            ("contains", false) => Relation::OneOf(Constant::all_of(other)?),
            ("contains", true) => Relation::Contains(vec![Constant::of(other)?]),
            ("overlaps", _) => Relation::Contains(Constant::all_of(other)?),
            _ => {
                let Constant::Number(limit) = Constant::of(other)? else { return None };
                let or_equal = op.ends_with('=');
                match op.starts_with('<') == is_first {
                    true => Relation::Below { limit, or_equal },
                    false => Relation::Above { limit, or_equal },
                }
            }
        };
        Some(Self { path, relation })
    }

    /// What holds when `expr` has this answer.
    pub fn given(expr: &Expr, answer: bool) -> Option<Self> {
        let Self { path, relation } = Self::of(expr)?;
        let relation = match relation {
            _ if answer => relation,
            Relation::Above { limit, or_equal } => Relation::Below { limit, or_equal: !or_equal },
            Relation::Below { limit, or_equal } => Relation::Above { limit, or_equal: !or_equal },
            Relation::OneOf(_) | Relation::Contains(_) => return None,
        };
        Some(Self { path, relation })
    }

    /// Whether no request can pass both.
    pub fn excludes(&self, other: &Self) -> bool {
        use Relation::{Above, Below, OneOf};
        self.path == other.path
            && match (&self.relation, &other.relation) {
                (OneOf(values), relation) | (relation, OneOf(values)) => {
                    !values.iter().any(|value| relation.admits(value))
                }
                (Above { limit: low, or_equal: a }, Below { limit: high, or_equal: b })
                | (Below { limit: high, or_equal: b }, Above { limit: low, or_equal: a }) => {
                    low > high || (low == high && !(*a && *b))
                }
                _ => false,
            }
    }
}

impl Relation {
    fn admits(&self, value: &Constant) -> bool {
        match (self, value) {
            (Self::OneOf(values), _) => values.contains(value),
            (Self::Above { limit, or_equal }, Constant::Number(n)) => {
                n > limit || (*or_equal && n == limit)
            }
            (Self::Below { limit, or_equal }, Constant::Number(n)) => {
                n < limit || (*or_equal && n == limit)
            }
            _ => true,
        }
    }
}

/// Cedar's operators work on a `Long`, and these methods on a `decimal`.
const METHODS: [(&str, &str); 4] = [
    ("<", "lessThan"),
    ("<=", "lessThanOrEqual"),
    (">", "greaterThan"),
    (">=", "greaterThanOrEqual"),
];

fn operator(op: BinaryOp) -> Option<&'static str> {
    match op {
        BinaryOp::Eq => Some("=="),
        BinaryOp::Less => Some("<"),
        BinaryOp::LessEq => Some("<="),
        BinaryOp::Contains => Some("contains"),
        BinaryOp::ContainsAll | BinaryOp::ContainsAny => Some("overlaps"),
        _ => None,
    }
}

pub fn written(expr: &Expr) -> String {
    expr.source_loc().and_then(Loc::snippet).map_or_else(|| expr.to_string(), one_line)
}

/// Says how to mend an operation on a `decimal` and a `Long`.
pub fn decimal_rewrite(expr: &Expr, first_is_decimal: bool) -> String {
    const WHY: &str = "a JSON `number` is a Cedar `decimal`, whether it is 20 or 19.99";
    let ExprKind::BinaryApp { op, arg1, arg2 } = expr.expr_kind() else { return WHY.into() };
    if matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul) {
        return format!(
            "`{}` cannot be worked out: {WHY}, and Cedar has no arithmetic on those; \
             compare it with a constant, or add it up with a counter",
            written(expr)
        );
    }
    let is_constant =
        |expr: &Expr| Constant::of(expr).is_some() || Constant::all_of(expr).is_some();
    let (long, other) = if first_is_decimal { (arg2, arg1) } else { (arg1, arg2) };
    let whole = written(expr);
    if !is_constant(long) && is_constant(other) {
        let long = written(long);
        return format!(
            "`{whole}` cannot pass: `{long}` is a `Long`, so write whole numbers, with no `decimal(…)`"
        );
    }
    let [left, right] = [arg1, arg2].map(|side| as_decimal(side));
    // The parser turns `a > b` into `!(a <= b)`, so only the text says which was written.
    let between = arg1.source_loc().zip(arg2.source_loc());
    let between = between.and_then(|(left, right)| left.src.get(left.end()..right.start()));
    let sign =
        between.unwrap_or_default().trim_matches(|c: char| c.is_whitespace() || "()".contains(c));
    let rewrite = match (METHODS.iter().find(|(op, _)| *op == sign), op) {
        (Some((_, method)), _) => format!("{left}.{method}({right})"),
        (None, BinaryOp::Eq) => {
            format!("{left} {} {right}", if sign == "!=" { sign } else { "==" })
        }
        (None, op) => format!("{left}.{op}({right})"),
    };
    match is_constant(long) {
        true => format!("`{whole}` compares a `decimal` with a `Long`: {WHY}; write `{rewrite}`"),
        false => format!(
            "`{whole}` needs two values of one type: {WHY}. Make both `decimal` and write `{rewrite}`, or make both `integer`"
        ),
    }
}

fn as_decimal(expr: &Expr) -> String {
    match expr.expr_kind() {
        ExprKind::Lit(Literal::Long(whole)) => format!("decimal(\"{whole}.0\")"),
        ExprKind::Set(items) => {
            format!("[{}]", items.iter().map(as_decimal).collect::<Vec<_>>().join(", "))
        }
        _ => written(expr),
    }
}
