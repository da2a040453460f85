//! Patterns that operators and policies write, held against the paths of a call.

use super::{
    Part, Path, Roots,
    glob::{AIMED, Glob, Token},
};
use crate::PathFact;

/// A path may be a glob or a whole tree, so it can match in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    Never,
    Maybe,
    Always,
}

/// The names of many files that hold no secret end in these.
const ORDINARY_ENDINGS: [&str; 9] =
    [".json", ".yaml", ".yml", ".toml", ".properties", "config", "state", "state.backup", "vars"];

pub struct Pattern(Path);

impl Pattern {
    /// `/a` is absolute, `~/a` in the home directory, `a/b` in the workspace, and `**/a` or a
    /// bare name anywhere. Only `*`, `?` and `**` are special, and they match dotfiles too.
    pub fn parse(text: &str, roots: &Roots) -> Self {
        let anywhere = Path(vec![Part::Deep]);
        let (base, rest) = match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                (&roots.home, rest.trim_start_matches('/'))
            }
            _ if text.starts_with("**/") => (&anywhere, text),
            _ if text.trim_end_matches('/').contains('/') || text == "." => {
                (&roots.workspace, text)
            }
            _ => (&anywhere, text),
        };
        let mut path = base.join_glob(rest, true, |at| matches!(rest.as_bytes()[at], b'*' | b'?'));
        if text.ends_with('/') {
            path.0.push(Part::Deep);
        }
        Self(path.normalised())
    }

    /// A directory brings all that is in it.
    pub fn tree(text: &str, roots: &Roots) -> Self {
        Self::parse(&format!("{}/", text.trim_end_matches('/')), roots)
    }

    pub fn literal(path: &str) -> Self {
        Self(Path::literal(path).normalised())
    }

    /// With `directory` in the place of the root.
    pub fn beneath(&self, directory: &Path) -> Self {
        Self(Path([&directory.0[..], self.parts()].concat()))
    }

    pub fn parts(&self) -> &[Part] {
        &self.0.0
    }

    pub fn match_fact(&self, fact: &PathFact) -> Match {
        let is_covered = |resolved: &Path| match fact.recursive {
            true => self.covers(&resolved.clone().with(Part::Deep)),
            false => self.covers(resolved),
        };
        // Otherwise a rule that allows `*.md` would cover every such file on the machine.
        if (fact.workspace || !self.floats()) && fact.spellings.first().is_some_and(is_covered) {
            Match::Always
        } else if fact.spellings.iter().any(|path| self.could_touch(path, fact.recursive)) {
            Match::Maybe
        } else {
            Match::Never
        }
    }

    pub fn floats(&self) -> bool {
        self.0.0.first() == Some(&Part::Deep)
    }

    pub fn could_touch(&self, path: &Path, recursive: bool) -> bool {
        self.could_touch_parts(&path.0, recursive)
    }

    pub fn could_touch_parts(&self, path: &[Part], recursive: bool) -> bool {
        overlap(path, &self.0.0).is_some() || (recursive && self.lies_beneath(path))
    }

    /// Whether `path` spells out some of the pattern, as `*.pem` does and `*` does not.
    pub fn is_aimed_at_by(&self, path: &Path) -> bool {
        overlap(&path.0, &self.0.0) == Some(AIMED) && !self.shares_only_an_ending_with(path)
    }

    /// `*.json` is not aimed at the built-in `credentials.json`, or no search could use it.
    fn shares_only_an_ending_with(&self, path: &Path) -> bool {
        let (Some(glob @ Part::Glob(_)), [Part::Deep, own]) = (path.0.last(), self.parts()) else {
            return false;
        };
        let spell = |part: &Part| Path(vec![part.clone()]).to_string().split_off(1);
        let (glob, own) = (spell(glob).to_ascii_lowercase(), spell(own));
        let stem = ORDINARY_ENDINGS.iter().find_map(|ending| own.strip_suffix(ending));
        let spells = |piece: &str| glob.contains(&piece.to_ascii_lowercase());
        stem.is_some_and(|stem| !stem.split(['*', '?']).all(spells))
            && include_str!("../../data/secrets.txt").split_whitespace().any(|entry| entry == own)
    }

    /// Any tree might hold a match for `**`, so only what comes before the first one counts.
    fn lies_beneath(&self, tree: &[Part]) -> bool {
        let fixed = self.0.0.iter().take_while(|part| **part != Part::Deep).count();
        !self.floats() && (0..=fixed).any(|end| overlap(tree, &self.0.0[..end]).is_some())
    }

    pub fn covers(&self, path: &Path) -> bool {
        let mut reached = vec![false; path.0.len() + 1];
        reached[0] = true;
        for wanted in &self.0.0 {
            if *wanted == Part::Deep {
                (1..reached.len()).for_each(|at| reached[at] |= reached[at - 1]);
                continue;
            }
            for (at, part) in path.0.iter().enumerate().rev() {
                reached[at + 1] = reached[at] && part_covers(wanted, part);
            }
            reached[0] = false;
        }
        reached[path.0.len()]
    }
}

fn part_covers(wanted: &Part, part: &Part) -> bool {
    match (wanted, part) {
        (Part::Glob(wanted), Part::Name(name)) => wanted.covers(name.chars().map(Token::Char)),
        (Part::Glob(wanted), Part::Glob(glob)) => wanted.covers(glob.tokens.iter().copied()),
        _ => wanted == part,
    }
}

/// `None` if nothing fits both, and otherwise how well the path is aimed at the pattern.
fn overlap(mut path: &[Part], mut pattern: &[Part]) -> Option<u8> {
    // Up to a `**`, components at either end can only pair with each other. That settles most.
    let are_single = |part: &Part, wanted: &Part| *part != Part::Deep && *wanted != Part::Deep;
    let mut aim = 0;
    while let ([part, rest @ ..], [wanted, wanted_rest @ ..]) = (path, pattern)
        && are_single(part, wanted)
    {
        (aim, path, pattern) = (aim.max(part_overlap(part, wanted)?), rest, wanted_rest);
    }
    while let ([rest @ .., part], [wanted_rest @ .., wanted]) = (path, pattern)
        && are_single(part, wanted)
    {
        (aim, path, pattern) = (aim.max(part_overlap(part, wanted)?), rest, wanted_rest);
    }
    match pattern {
        [Part::Deep] => Some(aim),
        _ => overlap_by_search(path, pattern).map(|own| own.max(aim)),
    }
}

/// As `overlap`, by trying each way in which the `**` could be filled.
fn overlap_by_search(path: &[Part], pattern: &[Part]) -> Option<u8> {
    let width = pattern.len() + 1;
    let mut best: Vec<Option<u8>> = vec![None; (path.len() + 1) * width];
    best[0] = Some(0);
    for at in 0..best.len() {
        let Some(score) = best[at] else { continue };
        let (part, wanted) = (path.get(at / width), pattern.get(at % width));
        let mut reach = |to: usize, aim: u8| best[to] = best[to].max(Some(score.max(aim)));
        match (part, wanted) {
            (_, Some(Part::Deep)) => {
                reach(at + 1, 0);
                part.inspect(|_| reach(at + width, 0));
            }
            (Some(Part::Deep), _) => {
                reach(at + width, 0);
                wanted.filter(|wanted| !is_dotfile(wanted)).inspect(|_| reach(at + 1, 0));
            }
            (Some(part), Some(wanted)) => {
                part_overlap(part, wanted).inspect(|aim| reach(at + width + 1, *aim));
            }
            _ => {}
        }
    }
    best.last().copied().flatten()
}

fn is_dotfile(part: &Part) -> bool {
    match part {
        Part::Name(name) => name.starts_with('.'),
        Part::Glob(glob) => glob.must_start_with_dot(),
        Part::Deep => false,
    }
}

fn part_overlap(part: &Part, wanted: &Part) -> Option<u8> {
    match (part, wanted) {
        (Part::Name(name), Part::Name(other)) => name.eq_ignore_ascii_case(other).then_some(AIMED),
        (Part::Name(name), Part::Glob(glob)) => glob.could_name(name).then_some(AIMED),
        (Part::Glob(glob), Part::Name(name)) if glob.differs_at_an_end_from(name) => None,
        (Part::Glob(glob), Part::Name(name)) => glob.overlap(&Glob::literal(name)),
        (Part::Glob(glob), Part::Glob(other)) => glob.overlap(other),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::{Path, overlap, overlap_by_search};

    #[test]
    fn pairing_the_ends_first_finds_what_a_full_search_does() {
        let parts = ["a", "A", "b", "ab", ".a", "*", "a*", "*b", ".*", "?", "**"];
        let mut random = StdRng::seed_from_u64(1);
        let mut path = |dots| {
            let count = random.random_range(0..5);
            let own: Vec<_> =
                (0..count).map(|_| parts[random.random_range(0..parts.len())]).collect();
            Path::default().join_glob(&own.join("/"), dots, |_| true)
        };
        let mut overlapping = 0;
        for round in 0..20_000 {
            let (path, pattern) = (path(round % 2 == 0), path(true));
            let found = overlap(&path.0, &pattern.0);
            assert_eq!(found, overlap_by_search(&path.0, &pattern.0), "{path} and {pattern}");
            overlapping += u32::from(found.is_some());
        }
        assert!(overlapping > 1_000, "only {overlapping} overlap");
    }
}
