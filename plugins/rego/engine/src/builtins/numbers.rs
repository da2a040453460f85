//! Arithmetic, bits, ranges, and numbers to and from text.

use bigdecimal::{
    BigDecimal, RoundingMode, ToPrimitive,
    num_bigint::{BigInt, Sign},
};

use super::{Answer, Builtin, Operands, builtin, collections, ok};
use crate::{Number, Value};

/// A longer range would not fit in a policy's memory.
const RANGE_LENGTH_MAX: usize = 2_000_000;
/// Further than the largest number reaches.
const SHIFT_MAX: u32 = 40_000;

pub const BUILTINS: &[Builtin] = &[
    builtin("plus", 2, |args, _| arithmetic(args, Number::plus)),
    builtin("minus", 2, |args, _| match args[0] {
        Value::Set(_) => collections::difference(args),
        _ => arithmetic(args, Number::minus),
    }),
    builtin("mul", 2, |args, _| arithmetic(args, Number::times)),
    builtin("div", 2, |args, _| arithmetic(args, Number::divided_by)),
    builtin("rem", 2, |args, _| remainder(args)),
    builtin("abs", 1, |args, _| {
        let number = args.at(0).number()?;
        ok(number.times(&if number.is_negative() { -1 } else { 1 }.into())?)
    }),
    builtin("round", 1, |args, _| ok(args.at(0).number()?.rounded(RoundingMode::HalfUp)?)),
    builtin("ceil", 1, |args, _| round_toward(args, RoundingMode::Ceiling)),
    builtin("floor", 1, |args, _| round_toward(args, RoundingMode::Floor)),
    builtin("sum", 1, |args, _| fold(args, 0, Number::plus)),
    builtin("product", 1, |args, _| fold(args, 1, Number::times)),
    builtin("bits.and", 2, |args, _| integer(args.at(0).integer()? & args.at(1).integer()?)),
    builtin("bits.or", 2, |args, _| integer(args.at(0).integer()? | args.at(1).integer()?)),
    builtin("bits.xor", 2, |args, _| integer(args.at(0).integer()? ^ args.at(1).integer()?)),
    builtin("bits.negate", 1, |args, _| integer(!args.at(0).integer()?)),
    builtin("bits.lsh", 2, |args, _| integer(args.at(0).integer()? << shift(args)?)),
    builtin("bits.rsh", 2, |args, _| integer(args.at(0).integer()? >> shift(args)?)),
    builtin("numbers.range", 2, |args, _| range(args, 1.into())),
    builtin("numbers.range_step", 3, |args, _| range(args, args.at(2).integer()?)),
    builtin("format_int", 2, |args, _| format_int(args)),
    builtin("to_number", 1, |args, _| match &args[0] {
        Value::Null => ok(0),
        Value::Bool(truth) => ok(i32::from(*truth)),
        Value::Number(_) => ok(&args[0]),
        Value::String(text) => ok(parse(text).ok_or("the string is not a number")?),
        _ => Err(args.at(0).expected("null, a boolean, a number or a string")),
    }),
];

type Operation = fn(&Number, &Number) -> Result<Number, String>;

fn arithmetic(args: &[Value], operation: Operation) -> Answer {
    ok(operation(args.at(0).number()?, args.at(1).number()?)?)
}

fn fold(args: &[Value], start: i32, operation: Operation) -> Answer {
    let mut terms = args.at(0).members()?.into_iter();
    ok(terms.try_fold(start.into(), |total, term| operation(&total, term.number()?))?)
}

fn integer(integer: BigInt) -> Answer {
    ok(Number::from_integer(integer)?)
}

fn remainder(args: &[Value]) -> Answer {
    match (args[0].as_i64(), args[1].as_i64()) {
        (_, Some(0)) => Err("modulo by zero".into()),
        (Some(dividend), Some(divisor)) => ok(dividend.wrapping_rem(divisor)),
        _ => integer(args.at(0).integer()? % args.at(1).integer()?),
    }
}

/// OPA loses the sign of a number between -1 and 0: `floor(-0.5)` is 0, and `ceil(-0.5)` is 1.
fn round_toward(args: &[Value], mode: RoundingMode) -> Answer {
    let number = args.at(0).number()?;
    if number.is_negative() && *number > Number::from(-1) {
        return ok(i32::from(mode == RoundingMode::Ceiling));
    }
    ok(number.rounded(mode)?)
}

fn shift(args: &[Value]) -> Result<u32, String> {
    let bits = args.at(1).integer()?;
    if bits.sign() == Sign::Minus {
        return Err("the shift must not be negative".into());
    }
    Ok(bits.to_u32().map_or(SHIFT_MAX, |bits| bits.min(SHIFT_MAX)))
}

fn range(args: &[Value], step: BigInt) -> Answer {
    let (first, last) = (args.at(0).integer()?, args.at(1).integer()?);
    if step.sign() != Sign::Plus {
        return Err("the step must be above zero".into());
    }
    let step = if first > last { -step } else { step };
    let steps = ((last - &first) / &step).to_usize().filter(|steps| *steps < RANGE_LENGTH_MAX);
    let steps = steps.ok_or_else(|| format!("a range may have {RANGE_LENGTH_MAX} numbers"))?;
    let (mut number, step) = (Number::from_integer(first)?, Number::from_integer(step)?);
    let mut numbers = Vec::with_capacity(steps + 1);
    numbers.push(Value::from(number.clone()));
    for _ in 0..steps {
        number = number.plus(&step)?;
        numbers.push(number.clone().into());
    }
    ok(numbers)
}

fn format_int(args: &[Value]) -> Answer {
    let whole = args.at(0).number()?.decimal().with_scale(0).into_bigint_and_scale().0;
    match args.at(1).index()? {
        base @ (2 | 8 | 10 | 16) => ok(whole.to_str_radix(base as u32)),
        _ => Err("the base must be 2, 8, 10 or 16".into()),
    }
}

/// Whatever Go reads as a finite float: `1_000` and `0x1p4` too.
fn parse(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let hexadecimal = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"));
    let is_digit = |letter: char| letter.is_digit(if hexadecimal.is_some() { 16 } else { 10 });
    let is_between_digits = |at: usize| {
        text[..at].ends_with(|letter| is_digit(letter) || letter == 'x')
            && text[at + 1..].starts_with(is_digit)
    };
    if !text.match_indices('_').all(|(at, _)| is_between_digits(at)) {
        return None;
    }
    let number = match hexadecimal {
        Some(digits) => parse_hexadecimal(&digits.replace('_', ""), text.starts_with('-'))?,
        None => text.replace('_', "").parse().ok()?,
    };
    (number.as_i64().is_some() || number.to_f64().is_finite()).then_some(number)
}

fn parse_hexadecimal(text: &str, is_negative: bool) -> Option<Number> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{whole}{fraction}", if is_negative { '-' } else { '+' });
    let units =
        BigInt::parse_bytes(digits.as_bytes(), 16).filter(|_| !mantissa.contains(['-', '+']))?;
    let exponent = i64::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i64;
    let factor = BigInt::from(if exponent < 0 { 5 } else { 2 }).pow(exponent.unsigned_abs() as u32);
    Number::from_decimal(BigDecimal::new(units * factor, (-exponent).max(0))).ok()
}
