//! What each of Go's verbs makes of an integer, a float or a string.

use bigdecimal::{
    ToPrimitive,
    num_bigint::{BigInt, Sign},
};

use crate::{
    Value, bytes,
    number::float,
    value::{is_printable, quote},
};

/// A value as OPA hands it to Go.
pub enum Argument {
    Integer(BigInt),
    Float(f64),
    Text(String),
}

#[derive(Clone, Copy, Default)]
pub struct Spec {
    pub sharp: bool,
    pub zero: bool,
    pub plus: bool,
    pub minus: bool,
    pub space: bool,
    pub width: usize,
    pub precision: Option<usize>,
}

impl Argument {
    pub fn new(value: &Value) -> Self {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        match value {
            Value::Number(_) if let Ok(integer) = text.parse() => Self::Integer(integer),
            Value::Number(number) if number.to_f64().is_finite() => Self::Float(number.to_f64()),
            _ => Self::Text(text),
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Integer(integer) = self { integer.to_i64() } else { None }
    }

    pub fn format(&self, verb: char, mut spec: Spec) -> String {
        let is_big = matches!(self, Self::Integer(_)) && self.as_i64().is_none();
        let is_go_syntax = verb == 'v' && spec.sharp;
        if verb == 'v' && !is_big {
            (spec.sharp, spec.plus) = (false, false);
        }
        let formatted = match (self, verb) {
            (_, 'T') => spec.text(self.type_name(), 's'),
            (Self::Integer(integer), 's') if is_big => spec.integer(integer, 'd'),
            (Self::Integer(integer), 'c' | 'q' | 'U') => {
                integer.to_i64().map(|code| spec.letter(code, verb))
            }
            (Self::Integer(integer), _) => spec.integer(integer, verb),
            (Self::Float(float), _) => spec.float(*float, verb),
            (Self::Text(text), _) => spec.text(text, if is_go_syntax { 'q' } else { verb }),
        };
        formatted.unwrap_or_else(|| match self {
            Self::Integer(integer) if is_big => format!("%!{verb}(big.Int={integer})"),
            _ => format!("%!{verb}({})", self.described(&spec)),
        })
    }

    /// `int=3`.
    pub fn described(&self, spec: &Spec) -> String {
        let value = match self {
            Self::Integer(integer) => spec.integer(integer, 'v'),
            Self::Float(float) => spec.float(*float, 'v'),
            Self::Text(text) => spec.text(text, 'v'),
        };
        format!("{}={}", self.type_name(), value.unwrap_or_default())
    }

    fn type_name(&self) -> &'static str {
        match self {
            Self::Integer(_) if self.as_i64().is_some() => "int",
            Self::Integer(_) => "*big.Int",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
        }
    }
}

impl Spec {
    fn pads_with_zeros(&self) -> bool {
        self.zero && !self.minus
    }

    fn pad(&self, text: &str) -> String {
        let fill = if self.pads_with_zeros() { "0" } else { " " };
        let padding = fill.repeat(self.width.saturating_sub(text.chars().count()));
        if self.minus { [text, &padding].concat() } else { padding + text }
    }

    fn pad_with_spaces(&self, text: &str) -> String {
        Self { zero: false, ..*self }.pad(text)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match (is_negative, self.plus, self.space) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    fn integer(&self, integer: &BigInt, verb: char) -> Option<String> {
        let (radix, prefix) = match verb {
            'd' | 'v' => (10, ""),
            'b' => (2, "0b"),
            'o' | 'O' => (8, "0"),
            'x' | 'X' => (16, "0x"),
            _ => return None,
        };
        if self.precision == Some(0) && integer.sign() == Sign::NoSign {
            return Some(self.pad_with_spaces(""));
        }
        let sign = self.sign(integer.sign() == Sign::Minus);
        let to_fill =
            if self.pads_with_zeros() { self.width.saturating_sub(sign.len()) } else { 0 };
        let digits = zero_filled(
            &integer.magnitude().to_str_radix(radix),
            self.precision.unwrap_or(to_fill),
        );
        let prefix = if self.sharp && !digits.starts_with(prefix) { prefix } else { "" };
        let text = [sign, if verb == 'O' { "0o" } else { "" }, prefix, &digits].concat();
        Some(self.pad_with_spaces(&if verb == 'X' { text.to_ascii_uppercase() } else { text }))
    }

    fn letter(&self, code: i64, verb: char) -> String {
        let letter = u32::try_from(code).ok().and_then(char::from_u32);
        let text = String::from(letter.unwrap_or(char::REPLACEMENT_CHARACTER));
        match verb {
            'c' => self.pad(&text),
            'q' => self.pad(&self.quoted(&text, '\'')),
            _ => {
                let digits = zero_filled(&format!("{code:04X}"), self.precision.unwrap_or(0));
                let shows = self.sharp && letter.is_some_and(is_printable);
                let shown = if shows { format!(" '{text}'") } else { String::new() };
                self.pad_with_spaces(&format!("U+{digits}{shown}"))
            }
        }
    }

    fn float(&self, number: f64, verb: char) -> Option<String> {
        let (magnitude, places) = (number.abs(), self.precision.unwrap_or(6));
        let mut digits = match verb {
            'f' | 'F' => float::fixed(magnitude, places),
            'e' | 'E' => float::scientific(magnitude, Some(places)),
            'g' | 'G' | 'v' => float::general(magnitude, self.precision),
            'b' => float::binary(magnitude),
            'x' | 'X' => float::hexadecimal(magnitude, self.precision),
            _ => return None,
        };
        if self.sharp && verb != 'b' {
            let wanted = if matches!(verb, 'g' | 'G' | 'v' | 'x') { places } else { 0 };
            digits = with_point(&digits, wanted);
        }
        if verb.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        let sign = self.sign(number.is_sign_negative());
        let to_fill =
            if self.pads_with_zeros() { self.width.saturating_sub(sign.len()) } else { 0 };
        Some(self.pad(&[sign, &zero_filled(&digits, to_fill)].concat()))
    }

    fn text(&self, text: &str, verb: char) -> Option<String> {
        let limit = self.precision.unwrap_or(usize::MAX);
        let start = &text[..text.char_indices().nth(limit).map_or(text.len(), |(at, _)| at)];
        let needs_escape = |letter: char| {
            matches!(letter, '`' | '\u{feff}') || (letter.is_ascii_control() && letter != '\t')
        };
        Some(self.pad(&match verb {
            's' | 'v' => start.into(),
            'q' if self.sharp && !start.contains(needs_escape) => format!("`{start}`"),
            'q' => self.quoted(start, '"'),
            'x' => self.hexadecimal(text, limit),
            'X' => self.hexadecimal(text, limit).to_ascii_uppercase(),
            _ => return None,
        }))
    }

    fn quoted(&self, text: &str, mark: char) -> String {
        quote(
            text,
            mark,
            if self.plus { |letter| matches!(letter, ' '..='~') } else { is_printable },
        )
    }

    fn hexadecimal(&self, text: &str, limit: usize) -> String {
        let mut out = String::new();
        for (at, byte) in bytes::from_text(text).iter().take(limit).enumerate() {
            out += if self.space && at > 0 { " " } else { "" };
            out += if self.sharp && (self.space || at == 0) { "0x" } else { "" };
            out += &hex::encode([*byte]);
        }
        out
    }
}

fn zero_filled(digits: &str, width: usize) -> String {
    "0".repeat(width.saturating_sub(digits.len())) + digits
}

/// What `#` does: keeps the point, and adds zeros until there are `wanted` significant digits.
fn with_point(digits: &str, wanted: usize) -> String {
    let marker = if digits.starts_with("0x") { 'p' } else { 'e' };
    let (mantissa, exponent) = digits.split_at(digits.find(marker).unwrap_or(digits.len()));
    let significant =
        mantissa.replace('.', "").trim_start_matches('0').len().max(usize::from(mantissa == "0"));
    let point = if mantissa.contains('.') { "" } else { "." };
    [mantissa, point, &"0".repeat(wanted.saturating_sub(significant)), exponent].concat()
}
