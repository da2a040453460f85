//! `sprintf`, which is Go's, down to what it writes for a verb that does not suit its argument.

mod verbs;

use verbs::{Argument, Spec};

use super::{Builtin, Operands, builtin, ok};

pub const BUILTINS: &[Builtin] = &[builtin("sprintf", 2, |args, _| {
    let arguments: Vec<_> = args.at(1).array()?.iter().map(Argument::new).collect();
    ok(Printer::new(args.at(0).string()?, &arguments).print())
})];

/// Go's bound on a width or a precision.
const WIDTH_MAX: usize = 1_000_000;

struct Printer<'a> {
    format: &'a str,
    arguments: &'a [Argument],
    next: usize,
    out: String,
    /// Whether any verb has named its argument, as `%[2]d` does.
    is_reordered: bool,
    has_bad_index: bool,
}

impl<'a> Printer<'a> {
    fn new(format: &'a str, arguments: &'a [Argument]) -> Self {
        let out = String::new();
        Self { format, arguments, next: 0, out, is_reordered: false, has_bad_index: false }
    }

    fn print(mut self) -> String {
        while let Some((text, rest)) = self.format.split_once('%') {
            self.out += text;
            self.format = rest;
            self.directive();
        }
        self.out += self.format;
        if !self.is_reordered && self.next < self.arguments.len() {
            let described = |extra: &Argument| extra.described(&Spec::default());
            let extras: Vec<_> = self.arguments[self.next..].iter().map(described).collect();
            self.out += &format!("%!(EXTRA {})", extras.join(", "));
        }
        self.out
    }

    fn directive(&mut self) {
        self.has_bad_index = false;
        let spec = self.spec();
        let Some(verb) = self.format.chars().next() else {
            return self.out.push_str("%!(NOVERB)");
        };
        self.format = &self.format[verb.len_utf8()..];
        self.out += &match self.arguments.get(self.next) {
            _ if verb == '%' => "%".into(),
            _ if self.has_bad_index => format!("%!{verb}(BADINDEX)"),
            None => format!("%!{verb}(MISSING)"),
            Some(argument) => {
                self.next += 1;
                argument.format(verb, spec)
            }
        };
    }

    fn spec(&mut self) -> Spec {
        let flags = self.take_while(|letter| "#0+- ".contains(letter));
        let [sharp, zero, plus, minus, space] =
            ['#', '0', '+', '-', ' '].map(|flag| flags.contains(flag));
        let mut spec = Spec { sharp, zero, plus, minus, space, width: 0, precision: None };
        let mut is_after_index = self.index();
        if self.eat('*') {
            match self.star() {
                Some(width) => {
                    spec.width = width.unsigned_abs() as usize;
                    spec.minus |= width < 0;
                }
                None => self.out += "%!(BADWIDTH)",
            }
            is_after_index = false;
        } else if let Some(width) = self.digits() {
            spec.width = width;
            self.has_bad_index |= is_after_index;
        }
        if self.format.len() > 1 && self.eat('.') {
            self.has_bad_index |= is_after_index;
            is_after_index = self.index();
            if self.eat('*') {
                spec.precision = self.star().and_then(|precision| precision.try_into().ok());
                self.out += if spec.precision.is_none() { "%!(BADPREC)" } else { "" };
                is_after_index = false;
            } else {
                spec.precision = Some(self.digits().unwrap_or(0));
            }
        }
        if !is_after_index {
            self.index();
        }
        spec
    }

    /// Reads `[N]`, and says whether it did.
    fn index(&mut self) -> bool {
        if !self.eat('[') {
            return false;
        }
        self.is_reordered = true;
        let (digits, rest) = self.format.split_once(']').unwrap_or(("", self.format));
        self.format = rest;
        let position = digits.parse::<usize>().ok().filter(|_| !digits.starts_with('+'));
        match position {
            Some(position @ 1..) if position <= self.arguments.len() => self.next = position - 1,
            _ => self.has_bad_index = true,
        }
        position.is_some()
    }

    /// Takes a width or a precision from the arguments.
    fn star(&mut self) -> Option<i64> {
        let argument = self.arguments.get(self.next)?;
        self.next += 1;
        argument.as_i64().filter(|number| number.unsigned_abs() <= WIDTH_MAX as u64)
    }

    fn digits(&mut self) -> Option<usize> {
        let digits = self.take_while(|letter| letter.is_ascii_digit());
        let number = digits.parse().ok().filter(|number| number / 10 <= WIDTH_MAX);
        if number.is_none() && !digits.is_empty() {
            self.format = "";
        }
        number
    }

    fn eat(&mut self, letter: char) -> bool {
        self.format.strip_prefix(letter).map(|rest| self.format = rest).is_some()
    }

    fn take_while(&mut self, belongs: fn(char) -> bool) -> &'a str {
        let rest = self.format.trim_start_matches(belongs);
        let taken = &self.format[..self.format.len() - rest.len()];
        self.format = rest;
        taken
    }
}
