//! Quantities such as `1.5Gi`.

use bigdecimal::RoundingMode;

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::{Number, Value, number::inexact::truncated_product};

pub const BUILTINS: &[Builtin] = &[
    builtin("units.parse", 1, |args, _| parse(args)),
    builtin("units.parse_bytes", 1, |args, _| {
        let (amount, unit) = split(args)?;
        let unit = unit.to_lowercase();
        let prefix = unit.strip_suffix('b').filter(|prefix| !prefix.is_empty()).unwrap_or(&unit);
        ok(Number::from_integer(truncated_product(&amount.decimal(), multiplier(prefix)?))?)
    }),
];

fn parse(args: &[Value]) -> Answer {
    let (amount, unit) = split(args)?;
    let is_milli = unit == "m";
    let factor = if is_milli { "0.001".parse()? } else { multiplier(&unit.to_lowercase())?.into() };
    let quantity = amount.times(&factor)?;
    if quantity.is_integer() && (!is_milli || quantity.as_i64() == Some(0)) {
        return ok(quantity);
    }
    let ten_places = quantity.decimal().with_scale_round(10, RoundingMode::HalfUp);
    ok(ten_places.to_plain_string().parse::<Number>()?)
}

fn split(args: &[Value]) -> Result<(Number, String), String> {
    let text = args.at(0).string()?.replace('"', "");
    let is_numeric = |letter: char| letter.is_ascii_digit() || matches!(letter, '.' | '+' | '-');
    let ends_amount = |&(at, letter): &(usize, char)| match letter {
        'e' | 'E' => !text[at + 1..].starts_with(|next| next != '.' && is_numeric(next)),
        _ => !is_numeric(letter),
    };
    let (amount, unit) =
        text.split_at(text.char_indices().find(ends_amount).map_or(text.len(), |(at, _)| at));
    Ok((amount.parse().map_err(|_| "expected an amount before the unit")?, unit.into()))
}

fn multiplier(prefix: &str) -> Result<u64, String> {
    let (letter, base) = match prefix.strip_suffix('i') {
        Some(letter) if !letter.is_empty() => (letter, 1024_u64),
        _ => (prefix, 1000),
    };
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|known| *known == letter);
    Ok(base.pow(power.ok_or("expected a unit such as K, M, Gi or Ti")? as u32))
}
