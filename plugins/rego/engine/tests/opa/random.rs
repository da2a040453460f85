//! Seeded choices, and values of any type.

use rego_engine::{Value, json};

pub type Kind = fn(&mut Random) -> Value;

/// SplitMix64, so that a seed means the same calls whatever the version of any crate.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// Both ends are included.
    pub fn between(&mut self, least: i64, most: i64) -> i64 {
        least.wrapping_add_unsigned(self.bits() % (most.abs_diff(least) + 1))
    }

    pub fn one_in(&mut self, count: u64) -> bool {
        self.bits().is_multiple_of(count)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.bits() as usize % choices.len()].clone()
    }

    /// One of the choices between `¦`s.
    pub fn word<'a>(&mut self, choices: &'a str) -> &'a str {
        self.pick(&choices.split('¦').collect::<Vec<_>>())
    }

    /// One choice from each.
    pub fn phrase(&mut self, parts: &[&str]) -> String {
        parts.iter().map(|choices| self.word(choices)).collect()
    }

    pub fn words(&mut self, most: i64, choices: &str) -> String {
        self.up_to(most, |random| random.word(choices)).concat()
    }

    pub fn up_to<T>(&mut self, most: i64, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.between(0, most)).map(|_| make(self)).collect()
    }

    pub fn one_of(&mut self, kinds: &[Kind]) -> Value {
        self.pick(kinds)(self)
    }

    /// An array or a set.
    pub fn collection(&mut self, kind: Kind) -> Value {
        let members = self.up_to(4, kind);
        if self.one_in(2) { members.into() } else { Value::set(members) }
    }

    /// One time in four, drops a character or puts one of `strays` in its place.
    pub fn damage(&mut self, text: &str, strays: &str) -> Value {
        let mut letters: Vec<_> = text.chars().map(String::from).collect();
        if !letters.is_empty() && self.one_in(4) {
            let at = self.bits() as usize % letters.len();
            letters[at] = if self.one_in(3) { "" } else { self.word(strays) }.into();
        }
        letters.concat().into()
    }
}

/// There are few, so that two values often share parts.
pub fn scalar(random: &mut Random) -> Value {
    json::parse(random.word(r#"null¦true¦false¦0¦1¦2¦-3¦2.5¦"a"¦"b"¦"c"¦"0"¦"1"¦""¦"é<""#)).unwrap()
}

pub fn key(random: &mut Random) -> Value {
    if random.one_in(12) {
        random.between(2, 3).into()
    } else {
        random.word("a¦b¦c¦0¦a/b").into()
    }
}

pub fn any(random: &mut Random) -> Value {
    if random.one_in(3) { random.one_of(&[array, object, object, set]) } else { scalar(random) }
}

pub fn array(random: &mut Random) -> Value {
    random.up_to(4, any).into()
}

pub fn set(random: &mut Random) -> Value {
    Value::set(random.up_to(4, any))
}

pub fn object(random: &mut Random) -> Value {
    Value::object(random.up_to(4, |random| (key(random), any(random))))
}
