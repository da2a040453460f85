//! Reads one word: its quotes, escapes, variables and substitutions.

use super::{
    lex::{Lexed, Lexer, lex},
    script::{Piece, Script, Word},
};

const UNCLOSED_QUOTE: &str = "a quote is not closed";

impl Lexer<'_> {
    pub fn word(&mut self) -> Lexed<Word> {
        let mut word = Word::default();
        while let Some(c) = self.peek() {
            if self.at_process_substitution() {
                self.at += 1;
                self.eat('(');
                word.0.push(Piece::Process { script: self.enclosed()?, reads: c == '>' });
            } else if " \t\n&|;()<>".contains(c) {
                break;
            } else {
                self.piece(&mut word)?;
            }
        }
        Ok(word)
    }

    /// Reads to the closing double quote, or with none to the end of a here-document.
    pub fn quoted(&mut self, word: &mut Word, closer: Option<char>) -> Lexed {
        word.push_quoted("");
        loop {
            let c = self.peek().and_then(|_| self.next_raw());
            match c {
                _ if c == closer => return Ok(()),
                None => return Err(UNCLOSED_QUOTE),
                Some('$') => self.dollar(word, true)?,
                Some('`') => self.backquoted(word, true, closer.is_some())?,
                Some('\\')
                    if self.rest().starts_with(|c| "$`\\".contains(c) || Some(c) == closer) =>
                {
                    self.escaped(word);
                }
                Some(c) => word.push_quoted(c.encode_utf8(&mut [0; 4])),
            }
        }
    }

    fn piece(&mut self, word: &mut Word) -> Lexed {
        match self.next_raw() {
            Some('\\') if self.rest().is_empty() => return Err("it ends in a backslash"),
            Some('\\') => self.escaped(word),
            Some('\'') => {
                let length = self.rest().find('\'').ok_or(UNCLOSED_QUOTE)?;
                word.push_quoted(&self.rest()[..length]);
                self.at += length + 1;
            }
            Some('"') => self.quoted(word, Some('"'))?,
            Some('$') => self.dollar(word, false)?,
            Some('`') => self.backquoted(word, false, false)?,
            Some(c) => word.push_bare(c),
            None => {}
        }
        Ok(())
    }

    fn escaped(&mut self, word: &mut Word) {
        if let Some(c) = self.next_raw() {
            word.push_quoted(c.encode_utf8(&mut [0; 4]));
        }
    }

    fn dollar(&mut self, word: &mut Word, quoted: bool) -> Lexed {
        let (start, mut inner) = (self.at - 1, Word::default());
        match self.peek() {
            Some('\'') if !quoted => return self.ansi_quoted(word),
            Some('"') if !quoted => return Ok(()),
            Some('(') => {
                self.at += 1;
                if self.peek() != Some('(') {
                    let script = self.enclosed()?;
                    let spelling = self.text[start..self.at].into();
                    word.0.push(Piece::Substitution { spelling, script, quoted });
                    return Ok(());
                }
                self.bracketed(&mut inner, '(', ')')?;
            }
            Some(open @ ('{' | '[')) => {
                self.at += 1;
                self.bracketed(&mut inner, open, if open == '{' { '}' } else { ']' })?;
            }
            Some(c) if c.is_ascii_digit() || "@*#?-$!".contains(c) => self.at += 1,
            // zsh also expands `$=name`, `$~name` and so on.
            Some(c) if c.is_alphabetic() || "_=~^+".contains(c) => {
                self.next_raw();
                while self.peek().is_some_and(|c| c.is_ascii_alphanumeric() || c == '_') {
                    self.at += 1;
                }
            }
            _ => {
                word.push_quoted("$");
                return Ok(());
            }
        }
        word.0.push(Piece::Unknown { spelling: self.text[start..self.at].into(), inner });
        Ok(())
    }

    fn enclosed(&mut self) -> Lexed<Script> {
        let mut script = Script::default();
        self.nested(|lexer| lexer.script(&mut script, true))?;
        Ok(script)
    }

    fn bracketed(&mut self, inner: &mut Word, open: char, close: char) -> Lexed {
        self.nested(|lexer| {
            let mut depth = 1;
            while depth > 0 {
                let c = lexer.peek().ok_or("a bracket is not closed")?;
                depth += i32::from(c == open && open != '{') - i32::from(c == close);
                lexer.piece(inner)?;
            }
            Ok(())
        })
    }

    fn backquoted(&mut self, word: &mut Word, quoted: bool, in_double_quotes: bool) -> Lexed {
        let (start, mut body) = (self.at - 1, String::new());
        loop {
            match self.peek().and_then(|_| self.next_raw()).ok_or(UNCLOSED_QUOTE)? {
                '`' => break,
                '\\' => {
                    let c = self.next_raw().ok_or(UNCLOSED_QUOTE)?;
                    if !("$`\\".contains(c) || (c == '"' && in_double_quotes)) {
                        body.push('\\');
                    }
                    body.push(c);
                }
                c => body.push(c),
            }
        }
        let script = self.nested(|lexer| Ok(lex(&body, lexer.depth)))?;
        let spelling = self.text[start..self.at].into();
        word.0.push(Piece::Substitution { spelling, script, quoted });
        Ok(())
    }

    fn ansi_quoted(&mut self, word: &mut Word) -> Lexed {
        self.at += 1;
        let start = self.at;
        loop {
            match self.next_raw().ok_or(UNCLOSED_QUOTE)? {
                '\'' => break,
                '\\' => drop(self.next_raw()),
                _ => {}
            }
        }
        let body = &self.text[start..self.at - 1];
        match decode_ansi(body) {
            Some(text) => word.push_quoted(&text),
            None => word
                .0
                .push(Piece::Unknown { spelling: format!("$'{body}'"), inner: Word::default() }),
        }
        Ok(())
    }
}

/// `None` for an escape whose meaning depends on the locale, or that cuts the word short.
fn decode_ansi(mut rest: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        text += before;
        let (digits, radix, most) = match after.chars().next()? {
            'x' => (&after[1..], 16, 2),
            'u' => (&after[1..], 16, 4),
            'U' => (&after[1..], 16, 8),
            '0'..='7' => (after, 8, 3),
            c => {
                let at = "abefnrtv\\'\"?".find(c)?;
                text.push(char::from(b"\x07\x08\x1b\x0c\n\r\t\x0b\\'\"?"[at]));
                rest = &after[1..];
                continue;
            }
        };
        let length = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let code = u8::from_str_radix(&digits[..length], radix).ok()?;
        text.push(char::from(Some(code).filter(|code| (2..0x7f).contains(code))?));
        rest = &digits[length..];
    }
    Some(text + rest)
}
