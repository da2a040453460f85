//! Where a policy names an argument, and what follows. Names that lie close together are mostly
//! one rule's, so the values that follow them make a call that the rule may match.

use std::collections::{HashMap, HashSet};

use super::tokens::{Origin, Token};

const MENTIONS_OF_A_NAME_MAX: usize = 2_000;
const VALUES_MAX: usize = 40;

pub struct Mention {
    /// The mention's position among the tokens of all versions.
    pub position: usize,
    pub is_near_a_change: bool,
    /// Nearby constants, each with how likely it is that the name is compared with it.
    pub values: Vec<(String, usize)>,
}

pub fn find(
    streams: &[Vec<Token>],
    is_name: impl Fn(&str) -> bool,
    changed: &HashSet<&str>,
    near_a_change: &[Vec<bool>],
) -> HashMap<String, Vec<Mention>> {
    let (mut mentions, mut start) = (HashMap::<_, Vec<_>>::new(), 0);
    for (version, tokens) in streams.iter().enumerate() {
        for (at, name) in tokens.iter().enumerate().filter(|(_, token)| is_name(&token.text)) {
            let own = mentions.entry(name.text.clone()).or_default();
            let is_near_a_change = near_a_change.get(version).is_some_and(|near| near[at]);
            if own.len() >= MENTIONS_OF_A_NAME_MAX && !is_near_a_change {
                continue;
            }
            let after = tokens[at + 1..].iter().take_while(|token| !is_name(&token.text));
            // A value may also come before its name, as in `"x" in tags`.
            let before = tokens[..at]
                .iter()
                .rev()
                .take(4)
                .filter(|token| token.line == name.line && token.origin == Origin::Literal);
            let weighed = |token: &Token| {
                let factors = [
                    token.line == name.line,
                    token.origin != Origin::Word,
                    changed.contains(&*token.text),
                ];
                (
                    token.text.clone(),
                    factors
                        .into_iter()
                        .zip([12, 3, 2])
                        .filter(|(holds, _)| *holds)
                        .map(|(_, factor)| factor)
                        .product(),
                )
            };
            let values = after.take(VALUES_MAX).chain(before).map(weighed).collect();
            own.push(Mention { position: start + at, is_near_a_change, values });
        }
        start += tokens.len();
    }
    mentions
}
