//! Rewrites a regular expression from Go's syntax into Rust's. They are close, but in Go `\d`, `\w`,
//! `\s` and `\b` are ASCII, a `{` or a `[` in a class may be a plain character, and `\Q` quotes.

type Translated<T> = Result<T, &'static str>;

const REPEAT_MAX: u32 = 1_000;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

/// The expression, and the name of each group, which is empty if it has none.
pub fn translate(source: &str) -> Translated<(String, Vec<String>)> {
    let mut reader = Reader { rest: source, names: Vec::new() };
    let (mut out, mut is_after_repeat) = (String::new(), false);
    while let Some(letter) = reader.next() {
        let repeat = reader.repeat(letter)?;
        if repeat.is_some() && is_after_repeat {
            return Err("a repetition is repeated");
        }
        is_after_repeat = repeat.is_some();
        out += &match (repeat, letter) {
            (Some(repeat), _) => repeat,
            (_, '(') => reader.group()?,
            (_, '[') => reader.class()?,
            (_, '\\') => reader.escape()?,
            (_, ')' | '|' | '^' | '$' | '.') => letter.into(),
            _ => literal(letter),
        };
    }
    Ok((out, reader.names))
}

/// Means `letter` in both syntaxes, in a class or outside one.
pub fn literal(letter: char) -> String {
    if letter.is_ascii_punctuation() && !matches!(letter, '<' | '>' | '_') {
        String::from_iter(['\\', letter])
    } else {
        letter.into()
    }
}

struct Reader<'a> {
    rest: &'a str,
    names: Vec<String>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }

    fn repeat(&mut self, letter: char) -> Translated<Option<String>> {
        let operator = match letter {
            '*' | '+' | '?' => letter.into(),
            '{' => {
                let Some((bounds, rest)) = self.rest.split_once('}') else { return Ok(None) };
                let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
                let is_count = |text: &str| {
                    text.bytes().all(|byte| byte.is_ascii_digit())
                        && (text == "0" || !text.starts_with('0'))
                };
                if least.is_empty() || !is_count(least) || !is_count(most) {
                    return Ok(None);
                }
                let fits = |text: &str| {
                    text.is_empty() || text.parse().is_ok_and(|count: u32| count <= REPEAT_MAX)
                };
                if !fits(least) || !fits(most) {
                    return Err("a repetition count is above 1000");
                }
                self.rest = rest;
                format!("{{{bounds}}}")
            }
            _ => return Ok(None),
        };
        Ok(Some(if self.eat("?") { operator + "?" } else { operator }))
    }

    fn group(&mut self) -> Translated<String> {
        let mut name = "";
        if self.rest.starts_with("?=")
            || self.rest.starts_with("?!")
            || self.rest.starts_with("?<=")
            || self.rest.starts_with("?<!")
        {
            return Err("there is no look-ahead or look-behind");
        } else if self.eat("?P<") || self.eat("?<") {
            let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            let found =
                self.until(">").filter(|name| !name.is_empty() && name.bytes().all(is_word));
            name = found.ok_or("a group's name is not a word")?;
        } else if self.eat("?") {
            let after = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
            let flags = &self.rest[..self.rest.len() - after.len()];
            self.rest = after;
            return match self.next() {
                Some(')') if flags.is_empty() => Ok(String::new()),
                Some(end @ (':' | ')')) => Ok(format!("(?{flags}{end}")),
                _ => Err("the flags are i, m, s and U"),
            };
        }
        self.names.push(name.into());
        Ok("(".into())
    }

    fn class(&mut self) -> Translated<String> {
        let mut out = String::from(if self.eat("^") { "[^" } else { "[" });
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.eat("]") {
            if let Some(class) = self.named_class()? {
                out += &class;
                continue;
            }
            out += &literal(self.class_letter()?);
            if !self.rest.starts_with("-]") && self.eat("-") {
                out.extend(["-", &literal(self.class_letter()?)]);
            }
        }
        Ok(out + "]")
    }

    fn class_letter(&mut self) -> Translated<char> {
        match self.next().ok_or("a `[` is not closed")? {
            '\\' => self.escaped_letter(),
            letter => Ok(letter),
        }
    }

    fn posix_class(&mut self) -> Translated<Option<String>> {
        let found = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"));
        let Some((name, rest)) = found else { return Ok(None) };
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err("a class such as `[:alpha:]` is unknown");
        }
        self.rest = rest;
        Ok(Some(format!("[:{name}:]")))
    }

    /// `\d`, `\p{Greek}` or `[:alpha:]`.
    fn named_class(&mut self) -> Translated<Option<String>> {
        let [b'\\', kind, ..] = *self.rest.as_bytes() else { return self.posix_class() };
        if !b"dswp".contains(&kind.to_ascii_lowercase()) {
            return Ok(None);
        }
        self.rest = &self.rest[1..];
        self.escape().map(Some)
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Translated<String> {
        let before = self.rest;
        Ok(match self.next().ok_or("it ends with a backslash")? {
            'd' => "[0-9]".into(),
            'D' => "[^0-9]".into(),
            's' => r"[\t\n\f\r ]".into(),
            'S' => r"[^\t\n\f\r ]".into(),
            'w' => "[0-9A-Za-z_]".into(),
            'W' => "[^0-9A-Za-z_]".into(),
            letter @ ('A' | 'z' | 'b' | 'B') => format!(r"(?-u:\{letter})"),
            'Q' => {
                let quoted = self.until("\\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                quoted.chars().map(literal).collect()
            }
            letter @ ('p' | 'P') => {
                let name = if self.eat("{") {
                    self.until("}").map(String::from)
                } else {
                    self.next().map(String::from)
                };
                let name = name
                    .filter(|name| !name.contains([':', '=']))
                    .ok_or("a Unicode class is unknown")?;
                let is_negated = (letter == 'P') != name.starts_with('^');
                format!(
                    r"\{}{{{}}}",
                    if is_negated { 'P' } else { 'p' },
                    name.trim_start_matches('^')
                )
            }
            _ => {
                self.rest = before;
                literal(self.escaped_letter()?)
            }
        })
    }

    fn escaped_letter(&mut self) -> Translated<char> {
        let is_octal = |letter: char| letter.is_digit(8);
        let code = |digits: &str, radix| {
            let code = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
            code.and_then(char::from_u32)
        };
        let before = self.rest;
        let letter = match self.next().ok_or("it ends with a backslash")? {
            '1'..='9' if !before.starts_with(is_octal) || !self.rest.starts_with(is_octal) => {
                return Err("there are no back-references");
            }
            '0'..='7' => {
                let digits;
                (digits, self.rest) =
                    before.split_at(before.chars().take(3).take_while(|c| is_octal(*c)).count());
                code(digits, 8)
            }
            'x' if self.eat("{") => self.until("}").and_then(|digits| code(digits, 16)),
            'x' => self.rest.split_at_checked(2).and_then(|(digits, rest)| {
                self.rest = rest;
                code(digits, 16)
            }),
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            letter => {
                Some(letter).filter(|letter| letter.is_ascii() && !letter.is_ascii_alphanumeric())
            }
        };
        letter.ok_or("an escape is unknown")
    }
}
