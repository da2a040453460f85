//! What must be true of the input for a body to hold. It may leave conditions out, so a
//! contradiction that it finds is a real one.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    domain::Domain,
    index::RuleName,
    path::{Path, Step},
};

/// Past this many, a product of alternatives keeps one side only.
const ALTERNATIVES_MAX: usize = 256;

/// The tools that something applies to, or `None` for all. A final `*` stands for any ending.
pub type Tools = Option<BTreeSet<String>>;

#[derive(Clone, Default, PartialEq)]
struct Alternative {
    /// Each of these is present, and in its domain.
    fields: BTreeMap<Path, Domain>,
    /// Whether each of these rules holds.
    rules: BTreeMap<RuleName, bool>,
}

#[derive(Clone)]
pub struct Conditions {
    any_of: Vec<Alternative>,
    /// Nothing was left out: the body holds whenever these do.
    is_exact: bool,
}

impl Conditions {
    pub fn always() -> Self {
        Self { any_of: vec![Alternative::default()], is_exact: true }
    }

    pub fn unknown() -> Self {
        Self::always().inexact()
    }

    pub fn never() -> Self {
        Self { any_of: Vec::new(), is_exact: true }
    }

    pub fn field(path: &Path, domain: Domain) -> Self {
        if path.0.contains(&Step::ANONYMOUS) {
            return Self::unknown();
        }
        let fields = [(path.clone(), domain)].into();
        Self { any_of: vec![Alternative { fields, ..Alternative::default() }], is_exact: true }
    }

    pub fn rule(name: RuleName, holds: bool) -> Self {
        let rules = [(name, holds)].into();
        Self { any_of: vec![Alternative { rules, ..Alternative::default() }], is_exact: holds }
    }

    pub fn any(all: impl IntoIterator<Item = Self>) -> Self {
        let mut union = Self::never();
        for one in all {
            if one.any_of.contains(&Alternative::default()) && one.is_exact {
                return Self::always();
            }
            union.is_exact &= one.is_exact;
            union.any_of.extend(one.any_of);
        }
        if union.any_of.contains(&Alternative::default()) { Self::unknown() } else { union }
    }

    pub fn inexact(self) -> Self {
        Self { is_exact: false, ..self }
    }

    pub fn is_never(&self) -> bool {
        self.any_of.is_empty()
    }

    /// Both, or else why they cannot both hold.
    pub fn and(&self, other: &Self) -> Result<Self, String> {
        let (mine, theirs) = (self.any_of.len(), other.any_of.len());
        if mine.min(theirs) > 1 && mine * theirs > ALTERNATIVES_MAX {
            return Ok(self.clone().inexact());
        }
        let mut both = Self { any_of: Vec::new(), is_exact: self.is_exact && other.is_exact };
        let mut conflict = String::new();
        for (left, right) in self.pairs(other) {
            let strict = left.and(right, Domain::intersection);
            let lenient = |_| left.and(right, Domain::and).inspect(|_| both.is_exact = false);
            match strict.or_else(lenient) {
                Ok(one) if both.any_of.last() == Some(&one) => {}
                Ok(one) => both.any_of.push(one),
                Err(why) => conflict = why,
            }
        }
        if both.is_never() { Err(conflict) } else { Ok(both) }
    }

    pub fn and_or_never(&self, other: &Self) -> Self {
        self.and(other).unwrap_or_else(|_| Self::never())
    }

    /// Whether no input meets both, with the data as it is now.
    pub fn excludes(&self, other: &Self) -> bool {
        self.pairs(other).all(|(left, right)| left.and(right, Domain::intersection).is_err())
    }

    /// Whether `other` certainly holds whenever these do.
    pub fn implies(&self, other: &Self) -> bool {
        let is_within = |mine: &Alternative, theirs: &Alternative| {
            let mut fields = theirs.fields.iter();
            fields.all(|(path, wide)| mine.fields.get(path).is_some_and(|own| own.is_within(wide)))
        };
        let is_covered = |mine| other.any_of.iter().any(|theirs| is_within(mine, theirs));
        other.is_exact && !self.is_never() && self.any_of.iter().all(is_covered)
    }

    /// What follows if these do not hold.
    pub fn negation(&self) -> Self {
        let complements = self.any_of.iter().filter(|_| self.is_exact).filter_map(|one| {
            let (path, domain) = one.fields.first_key_value().filter(|_| one.fields.len() == 1)?;
            Some(Self::field(path, domain.complement()?))
        });
        complements.fold(Self::unknown(), |all, one| all.and(&one).unwrap_or(all))
    }

    /// Forgets what was known of the items of a loop, since the next loop may take others.
    pub fn outside_loops(mut self) -> Self {
        for one in &mut self.any_of {
            let before = one.fields.len();
            one.fields.retain(|path, _| !path.has_loop());
            self.is_exact &= one.fields.len() == before;
        }
        self
    }

    pub fn tools(&self) -> Tools {
        let tool = Path::of(&["tool"]);
        let names = self.any_of.iter().map(|one| one.fields.get(&tool)?.patterns());
        Some(names.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn pairs<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Alternative, &'a Alternative)> {
        self.any_of.iter().flat_map(|left| other.any_of.iter().map(move |right| (left, right)))
    }
}

impl Alternative {
    fn and(
        &self,
        other: &Self,
        combine: fn(&Domain, &Domain) -> Option<Domain>,
    ) -> Result<Self, String> {
        let mut both = self.clone();
        for (path, theirs) in &other.fields {
            let mine = both.fields.entry(path.clone()).or_insert_with(|| theirs.clone());
            *mine = combine(mine, theirs)
                .ok_or_else(|| format!("`{path}` cannot be both {mine} and {theirs}"))?;
        }
        for (name, holds) in &other.rules {
            if both.rules.insert(name.clone(), *holds) == Some(!holds) {
                let name = name.last().map_or("", String::as_str);
                return Err(format!("`{name}` cannot both hold and not hold"));
            }
        }
        Ok(both)
    }
}

pub fn common_tools(left: &Tools, right: &Tools) -> Tools {
    let (Some(left), Some(right)) = (left, right) else { return left.clone().or(right.clone()) };
    let covers = |patterns: &BTreeSet<String>, name: &str| {
        let mut starts = patterns.iter().filter_map(|pattern| pattern.strip_suffix('*'));
        patterns.contains(name) || starts.any(|start| name.starts_with(start))
    };
    let from_left = left.iter().filter(|name| covers(right, name));
    Some(from_left.chain(right.iter().filter(|name| covers(left, name))).cloned().collect())
}
