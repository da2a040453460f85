//! From a word as written to the arguments that a program gets.

use std::rc::Rc;

use super::{
    Scope, Shell,
    braces::{self, Letter},
    script::{Piece, Script, Word},
};
use crate::paths::Path;

/// Stands for `""`, which keeps a word that would otherwise vanish.
const EMPTY: Letter = ('\0', false);

#[derive(Clone, Debug, Default)]
pub struct Arg {
    pub text: String,
    /// The offsets of the characters that have their meaning in a glob.
    wild: Vec<usize>,
    pub kind: Kind,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Known,
    /// Known but for `$?`, which is some number.
    Status,
    Unknown,
    /// The name of a pipe to or from another command.
    Pipe,
    /// `{}` in a `find`: any file beneath these paths.
    Found(Rc<Vec<Path>>),
}

impl Arg {
    pub fn known(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn of_kind(text: &str, kind: Kind) -> Self {
        Self { kind, ..Self::known(text) }
    }

    pub fn is_glob(&self) -> bool {
        let has = |wanted| self.wild.iter().any(|at| self.text.as_bytes()[*at] == wanted);
        has(b'*') || has(b'?') || (has(b'[') && has(b']'))
    }

    /// Whether the program gets just this text.
    pub fn is_exact(&self) -> bool {
        self.kind == Kind::Known && !self.is_glob()
    }

    pub fn could_be_flag(&self) -> bool {
        self.wild.first() == Some(&0) && self.is_glob()
    }

    /// What follows the first `offset` bytes.
    pub fn after(&self, offset: usize) -> Self {
        Self {
            text: self.text[offset..].into(),
            wild: self.wild.iter().filter_map(|at| at.checked_sub(offset)).collect(),
            kind: self.kind.clone(),
        }
    }

    pub fn path_from(&self, base: &Path) -> Path {
        // Still opaque, but a rule that denies or asks gets the likeliest meaning.
        let is_here = |here: &&str| {
            let rest = self.text.strip_prefix(here).filter(|_| self.kind == Kind::Unknown);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        if let Some(here) = ["$PWD", "${PWD}", "$(pwd)"].into_iter().find(is_here) {
            let rest = self.text[here.len()..].trim_start_matches('/');
            let rest = self.after(self.text.len() - rest.len());
            return Self { kind: Kind::Known, ..rest }.path_from(base);
        }
        base.join_glob(&self.text, false, |at| self.wild.binary_search(&at).is_ok())
    }
}

impl Shell<'_, '_> {
    /// Runs the word's substitutions, but for `>(…)`, which goes to `readers` to run afterwards.
    pub(super) fn expand<'s>(
        &mut self,
        word: &'s Word,
        scope: &Scope,
        readers: &mut Vec<&'s Script>,
    ) -> Vec<Arg> {
        let (letters, kind) = self.letters(word, scope, readers);
        let words = braces::expand(self.analysis, letters);
        let words = words.into_iter().filter(|letters| !letters.is_empty());
        words.map(|letters| self.argument(&letters, kind.clone())).collect()
    }

    /// For a word that is neither split nor matched against files.
    pub(super) fn expand_whole<'s>(
        &mut self,
        word: &'s Word,
        scope: &Scope,
        readers: &mut Vec<&'s Script>,
    ) -> Arg {
        let (letters, kind) = self.letters(word, scope, readers);
        Arg { wild: Vec::new(), ..self.argument(&letters, kind) }
    }

    fn letters<'s>(
        &mut self,
        word: &'s Word,
        scope: &Scope,
        readers: &mut Vec<&'s Script>,
    ) -> (Vec<Letter>, Kind) {
        let (mut letters, mut kind) = (Vec::new(), Kind::Known);
        for piece in &word.0 {
            let home;
            let (text, found) = match piece {
                Piece::Bare(text) => {
                    letters.extend(text.chars().map(|c| (c, true)));
                    continue;
                }
                Piece::Quoted(text) => (text.as_str(), Kind::Known),
                Piece::Unknown { spelling, .. } if spelling == "$?" => ("$?", Kind::Status),
                // Still opaque, but a rule that denies gets the likeliest meaning.
                Piece::Unknown { spelling, .. } if spelling == "$HOME" || spelling == "${HOME}" => {
                    home = self.analysis.roots().home.to_string();
                    (home.as_str(), Kind::Unknown)
                }
                Piece::Unknown { spelling, inner } => {
                    self.letters(inner, scope, readers);
                    self.reads_secret_variable |= is_named_like_a_secret(spelling);
                    (spelling.as_str(), Kind::Unknown)
                }
                Piece::Substitution { spelling, script, quoted } => {
                    self.script(script, scope);
                    match printed_document(script).filter(|_| *quoted) {
                        Some(text) => (text, Kind::Known),
                        None => (spelling.as_str(), Kind::Unknown),
                    }
                }
                Piece::Process { script, reads } => {
                    if *reads {
                        readers.push(script);
                    } else {
                        self.script(script, scope);
                    }
                    ("/dev/fd/63", if word.0.len() == 1 { Kind::Pipe } else { Kind::Unknown })
                }
            };
            if found != Kind::Known && kind != Kind::Unknown {
                kind = found;
            }
            if self.analysis.spend(text.len()) {
                letters.extend(text.chars().map(|c| (c, false)).chain([EMPTY]));
            }
        }
        (letters, kind)
    }

    fn argument(&mut self, mut letters: &[Letter], kind: Kind) -> Arg {
        let mut arg = Arg { kind, ..Arg::default() };
        match letters {
            [('~', true)] | [('~', true), ('/', true), ..] => {
                arg.text = self.analysis.roots().home.to_string();
                letters = &letters[1..];
            }
            // Someone else's home, or a directory of the shell's.
            [('~', true), ..] => arg.kind = Kind::Unknown,
            _ => {}
        }
        for (c, bare) in letters.iter().filter(|letter| **letter != EMPTY) {
            if *bare && "*?[]".contains(*c) {
                arg.wild.push(arg.text.len());
            }
            arg.text.push(*c);
        }
        arg
    }
}

fn is_named_like_a_secret(variable: &str) -> bool {
    let name = variable.trim_start_matches(['$', '{']);
    let name = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or(name);
    let is_telling =
        |word| matches!(word, "TOKEN" | "SECRET" | "PASSWORD" | "PASSWD" | "KEY" | "APIKEY");
    name.split('_').any(is_telling)
}

/// The text of `$(cat <<'EOF' … EOF)`, which is how agents pass a long message.
fn printed_document(script: &Script) -> Option<&str> {
    let tokens = script.tokens.iter().map(|token| token.to_str());
    let tokens: Vec<&str> = tokens.skip_while(|text| *text == "\n").collect();
    let ["cat", "<<<", _, rest @ ..] = tokens.as_slice() else { return None };
    match script.words.values().last()?.0.as_slice() {
        [Piece::Quoted(text)] if rest.iter().all(|text| *text == "\n") => {
            Some(text.trim_end_matches('\n'))
        }
        _ => None,
    }
}
