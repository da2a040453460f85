//! Numbers to compute with, and the one way in which a result may differ from OPA's.

use bigdecimal::{BigDecimal, One};
use rego_engine::Value;

use crate::random::Random;

fn parse(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

pub fn small(random: &mut Random) -> Value {
    if random.one_in(20) {
        parse(random.word("1.0¦1.5¦2e0"))
    } else {
        random.between(-2, 7).into()
    }
}

pub fn integer(random: &mut Random) -> Value {
    (random.bits() as i64 >> random.between(0, 62)).into()
}

pub fn amount(random: &mut Random) -> Value {
    let (sign, whole) = (random.word("¦¦¦-"), random.between(0, 9_999) >> random.between(0, 13));
    parse(&format!("{sign}{whole}.{:02}", random.between(1, 99)))
}

/// One that OPA's 64 bits can tell from its neighbours.
pub fn modest(random: &mut Random) -> Value {
    random.one_of(&[small, integer, amount, amount, |random| {
        parse(&format!(
            "{}.{}e{}",
            random.between(-9, 9),
            random.between(0, 99_999),
            random.between(-9, 9)
        ))
    }])
}

pub fn number(random: &mut Random) -> Value {
    match random.between(0, 11) {
        0 => parse(&format!("{}{}", random.between(1, 999_999), random.bits())),
        1 => parse(&format!("{}e{}", random.between(-999, 999), random.between(-30, 30))),
        _ => modest(random),
    }
}

/// Whether `ours` is the exact result, and `theirs` is no further from it than floats of 64 bits
/// can stray in that many steps.
pub fn is_rounded_in_opa(name: &str, args: &[Value], ours: &str, theirs: &str) -> bool {
    let operands: Vec<&Value> = match args {
        [Value::Array(items)] => items.iter().collect(),
        [Value::Set(members)] => members.iter().collect(),
        _ => args.iter().collect(),
    };
    let operands = operands.iter().map(|operand| operand.to_string().parse::<BigDecimal>());
    let (Ok(operands), Ok(ours), Ok(theirs)) = (
        operands.collect::<Result<Vec<_>, _>>(),
        ours.parse::<BigDecimal>(),
        theirs.parse::<BigDecimal>(),
    ) else {
        return false;
    };
    let largest_sum: BigDecimal = operands.iter().map(BigDecimal::abs).sum();
    let (is_exact, size) = match (name, &operands[..]) {
        ("plus" | "sum", _) => (ours == operands.iter().sum::<BigDecimal>(), largest_sum),
        ("minus", [left, right]) => (ours == left - right, largest_sum),
        ("mul" | "product", _) => {
            (ours == operands.iter().fold(BigDecimal::one(), |all, one| all * one), ours.abs())
        }
        ("div", [left, right]) => (&ours * right == *left, ours.abs()),
        ("abs", [only]) => (ours == only.abs(), ours.abs()),
        _ => return false,
    };
    let roundings = BigDecimal::from(2 * operands.len() as u64);
    is_exact
        && ours != theirs
        && (ours - theirs).abs() * BigDecimal::from(u64::MAX) <= size * roundings
}
