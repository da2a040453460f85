//! Splits a script into operators and words, and reads its here-documents.

use super::{
    NESTING_MAX, TOO_DEEP,
    script::{Piece, Script, Word},
    with_room,
};

const OPERATORS: [&str; 23] = [
    "&", "&&", "&>", "&>>", "|", "||", "|&", ";", ";;", ";&", ";;&", "(", ")", "<", "<<", "<<-",
    "<<<", "<&", "<>", ">", ">>", ">&", ">|",
];

pub type Lexed<T = ()> = Result<T, &'static str>;

pub struct Lexer<'a> {
    pub text: &'a str,
    pub at: usize,
    pub depth: usize,
}

struct HereDocument {
    /// The word that its body will replace.
    word: usize,
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

/// On an error, the script holds what came before it: bash runs the lines that it could read.
pub fn lex(text: &str, depth: usize) -> Script {
    let mut script = Script::default();
    let lexed = Lexer { text, at: 0, depth }.script(&mut script, false);
    let nul = text.contains('\0').then_some("it holds a NUL character");
    script.flaw = nul.or(lexed.err()).or(script.flaw);
    script
}

impl Lexer<'_> {
    /// The next character, past any line continuations.
    pub fn peek(&mut self) -> Option<char> {
        while self.rest().starts_with("\\\n") {
            self.at += 2;
        }
        self.rest().chars().next()
    }

    pub fn next_raw(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    pub fn eat(&mut self, c: char) -> bool {
        self.peek() == Some(c) && self.next_raw().is_some()
    }

    pub fn rest(&self) -> &str {
        &self.text[self.at..]
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Lexed<T>) -> Lexed<T> {
        if self.depth >= NESTING_MAX {
            return Err(TOO_DEEP);
        }
        self.depth += 1;
        let read = with_room(|| read(self));
        self.depth -= 1;
        read
    }

    /// Reads to the end, or if `enclosed` to the bracket that closes a substitution.
    pub fn script(&mut self, script: &mut Script, enclosed: bool) -> Lexed {
        let (mut open, mut waiting) = (0_usize, Vec::new());
        while let Some(c) = self.peek() {
            let start = self.at;
            match c {
                ' ' | '\t' => self.at += 1,
                '#' => self.at += self.rest().find('\n').unwrap_or(self.rest().len()),
                '\n' => {
                    self.at += 1;
                    script.push_operator("\n", start, self.at);
                    for document in waiting.drain(..) {
                        self.here_document(script, &document, enclosed)?;
                    }
                }
                ')' if enclosed && open == 0 => {
                    self.at += 1;
                    return waiting.is_empty().then_some(()).ok_or("a here-document has no body");
                }
                '&' | '|' | ';' | '(' | ')' | '<' | '>' if !self.at_process_substitution() => {
                    let operator = self.operator();
                    open = (open + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
                    self.push_operator(script, operator, start, &mut waiting)?;
                }
                _ => {
                    let word = self.word()?;
                    if !waiting.is_empty() && word.0.iter().any(spans_lines) {
                        script.flaw = Some("a substitution spans the start of a here-document");
                    }
                    let end = self.at;
                    if matches!(self.peek(), Some('<' | '>')) && is_odd_descriptor(&word) {
                        script.flaw = Some("a redirect has a variable or very large descriptor");
                    }
                    script.push_word(word, start, end);
                }
            }
        }
        match (enclosed, waiting.is_empty()) {
            (true, _) => Err("a bracket is not closed"),
            (_, false) => Err("a here-document has no body"),
            _ => Ok(()),
        }
    }

    pub fn at_process_substitution(&mut self) -> bool {
        let start = self.at;
        let found = (self.eat('<') || self.eat('>')) && self.eat('(');
        self.at = start;
        found
    }

    fn operator(&mut self) -> &'static str {
        let mut found = "";
        while let Some(longer) = self.peek().and_then(|c| {
            OPERATORS.into_iter().find(|longer| longer.strip_suffix(c) == Some(found))
        }) {
            self.at += 1;
            found = longer;
        }
        found
    }

    fn push_operator(
        &mut self,
        script: &mut Script,
        operator: &str,
        start: usize,
        waiting: &mut Vec<HereDocument>,
    ) -> Lexed {
        if matches!(operator, "<<" | "<<-") {
            // To the grammar, a here-document is a here-string.
            script.push_operator("<<<", start, self.at);
            while self.eat(' ') || self.eat('\t') {}
            let word = self.at;
            let (delimiter, expands) = self.delimiter()?;
            script.push_word(Word::default(), word, self.at);
            waiting.push(HereDocument { word, delimiter, expands, strips_tabs: operator == "<<-" });
            return Ok(());
        }
        if operator == "(" && script.tokens.last().is_some_and(|last| last.to_str() == "(") {
            // The grammar takes any two brackets for a sum, even with a space between them.
            script.push_operator("\n", start, start);
        }
        if operator == "(" && self.peek() == Some('(') {
            script.flaw = Some("it does arithmetic, which can assign and run");
        }
        script.push_operator(operator, start, self.at);
        Ok(())
    }

    fn delimiter(&mut self) -> Lexed<(String, bool)> {
        const ODD: &str = "a here-document has an unusual delimiter";
        let (start, word) = (self.at, self.word()?);
        let mut delimiter = String::new();
        for piece in &word.0 {
            let (Piece::Bare(text) | Piece::Quoted(text)) = piece else { return Err(ODD) };
            delimiter += text;
        }
        let spelling = &self.text[start..self.at];
        if spelling.is_empty() || spelling.starts_with('#') || spelling.contains(['$', '\n']) {
            return Err(ODD);
        }
        Ok((delimiter, word.bare().is_some()))
    }

    fn here_document(&mut self, script: &mut Script, here: &HereDocument, enclosed: bool) -> Lexed {
        let mut body = String::new();
        loop {
            if self.rest().is_empty() {
                return Err("a here-document is not closed");
            }
            let line = self.here_line(here.expands);
            let stripped = if here.strips_tabs { line.trim_start_matches('\t') } else { &line };
            if stripped == here.delimiter || line == here.delimiter {
                break;
            }
            if enclosed && stripped.starts_with(&here.delimiter) && stripped.contains(')') {
                return Err("a here-document may end at a bracket");
            }
            body.extend([stripped, "\n"]);
        }
        let mut word = Word::default();
        if here.expands {
            Lexer { text: &body, at: 0, depth: self.depth }.quoted(&mut word, None)?;
        } else {
            word.push_quoted(&body);
        }
        script.words.insert(here.word, word);
        Ok(())
    }

    fn here_line(&mut self, joins: bool) -> String {
        let mut line = String::new();
        loop {
            let length = self.rest().find('\n').unwrap_or(self.rest().len());
            let part = &self.text[self.at..self.at + length];
            self.at = (self.at + length + 1).min(self.text.len());
            if !joins || (part.len() - part.trim_end_matches('\\').len()).is_multiple_of(2) {
                return line + part;
            }
            line += &part[..length - 1];
        }
    }
}

fn spans_lines(piece: &Piece) -> bool {
    match piece {
        Piece::Bare(_) | Piece::Quoted(_) => false,
        Piece::Unknown { spelling, .. } | Piece::Substitution { spelling, .. } => {
            spelling.contains('\n')
        }
        Piece::Process { .. } => true,
    }
}

/// Before a redirect, bash takes `{name}` for a variable to assign, and any number for a descriptor.
fn is_odd_descriptor(word: &Word) -> bool {
    let is_braced = matches!(word.0.first(), Some(Piece::Bare(text)) if text.starts_with('{'));
    is_braced
        || word
            .bare()
            .is_some_and(|text| text.len() > 1 && text.bytes().all(|b| b.is_ascii_digit()))
}
