//! The calls for which some conditions hold, as one constraint on each thing that they test.

use std::{borrow::Cow, ops::Deref};

use super::{
    constraint::Constraint,
    set::{Cut, Set},
};
use crate::{
    clock::MINUTES_IN_A_DAY,
    commands::CommandMatcher,
    conditions::Conditions,
    index::Indexed,
    literal::Literal,
    paths::{Host, PathMatcher},
    value::{Check, CheckKind, Test},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key<'r> {
    Tool,
    Argument(String),
    /// The largest of a list's numbers, which `all: {at_most: 5}` and `any: {above: 5}` both test.
    Largest(String),
    Attribute(&'r str),
    Total(usize),
    /// How many calls match the `earlier` of this identity.
    Earlier(&'r str),
    Result(&'r str),
    /// In this zone, as `Weekday` is.
    Minute(&'r str),
    Weekday(&'r str),
    Flag(&'static str),
}

#[derive(Clone, Default)]
pub struct Region<'r> {
    pub constraints: Vec<(Key<'r>, Constraint<'r>)>,
    /// For the lists that a call must meet one item of, such as `effects` and `commands`.
    lists: Option<&'r Conditions>,
    /// Those that could not be cut out of the constraints.
    exceptions: Vec<Region<'r>>,
}

/// How much of one region another evidently covers.
pub enum Cover<'a, 'r> {
    Nothing,
    /// All of it where this one thing has one of these values.
    Part(&'a Key<'r>, Cow<'a, Set>),
    Whole,
}

impl Key<'_> {
    /// Every value that it can have.
    fn domain(&self) -> Set {
        match self {
            Self::Tool => Set::texts(),
            Self::Argument(_) | Self::Largest(_) | Self::Result(_) => Set::all(),
            Self::Attribute(_) => Set::of([Cut::Missing..Cut::Null, Cut::Texts..Cut::Containers]),
            Self::Total(_) | Self::Earlier(_) => Set::at_least(0),
            Self::Minute(_) => Set::between(Cut::before(0), Cut::before(MINUTES_IN_A_DAY)),
            Self::Weekday(_) => Set::between(Cut::before(0), Cut::before(7)),
            Self::Flag(_) => Set::between(Cut::False, Cut::Numbers),
        }
    }
}

impl<'r> Region<'r> {
    pub fn of(conditions: &'r Conditions) -> Self {
        let mut region = Self::without_exceptions(conditions);
        let mut exceptions: Vec<_> = conditions.unless.iter().map(Self::of).collect();
        // One with commands, paths or hosts has to hold for the whole call, and so says more than
        // its lists do. None holds for an opaque call.
        let is_cut_out = |region: &mut Self, exception: &Self| {
            conditions.opaque != Some(true)
                && !exception.lists.is_some_and(Conditions::has_subjects)
                && region.cut_out(exception)
        };
        loop {
            let before = exceptions.len();
            exceptions.retain(|exception| !is_cut_out(&mut region, exception));
            if exceptions.len() == before {
                return Self { exceptions, ..region };
            }
        }
    }

    pub fn without_exceptions(conditions: &'r Conditions) -> Self {
        let mut region = Self { lists: Some(conditions), ..Self::default() };
        for tools in &conditions.tools {
            region.narrow(&Key::Tool, &Constraint::of_tools(tools));
        }
        for (path, test) in conditions.arguments.iter().flat_map(|tests| &tests.0) {
            region.narrow_argument(path, test);
        }
        for (name, test) in conditions.attributes.iter().flat_map(|tests| &tests.0) {
            region.narrow(&Key::Attribute(name), &Constraint::of_checks(&test.checks));
        }
        for (index, test) in &conditions.counters {
            region.narrow(&Key::Total(*index), &Constraint::of_checks(&test.checks));
        }
        for earlier in &conditions.earlier {
            let count = earlier.count.as_ref().map(|test| Constraint::of_checks(&test.checks));
            let count = count.unwrap_or_else(|| Set::at_least(1).into());
            region.narrow(&Key::Earlier(&earlier.identity), &count);
        }
        for (path, test) in conditions.result.iter().flat_map(|tests| &tests.0) {
            region.narrow(&Key::Result(path), &Constraint::of_checks(&test.checks));
        }
        if let Some(clock) = &conditions.clock {
            if let Some(minutes) = &clock.minutes {
                let set =
                    Set::of(minutes.iter().map(|own| Cut::before(own.start)..Cut::before(own.end)));
                region.narrow(&Key::Minute(&clock.zone.name), &set.into());
            }
            if let Some(days) = &clock.weekdays {
                let set = Set::of(days.iter().map(|day| Cut::before(*day)..Cut::before(day + 1)));
                region.narrow(&Key::Weekday(&clock.zone.name), &set.into());
            }
        }
        let Conditions { opaque, confined, agent, private, failed, .. } = conditions;
        for (name, wanted) in [
            ("opaque", opaque),
            ("confined", confined),
            ("agent", agent),
            ("private", private),
            ("failed", failed),
        ] {
            if let Some(wanted) = wanted {
                let set = Set::of(Some(Cut::around(&Literal::Boolean(*wanted))));
                region.narrow(&Key::Flag(name), &set.into());
            }
        }
        region
    }

    pub fn get(&self, key: &Key<'r>) -> Option<&Constraint<'r>> {
        self.constraints.iter().find(|(own, _)| own == key).map(|(_, constraint)| constraint)
    }

    pub fn entry(&mut self, key: &Key<'r>) -> &mut Constraint<'r> {
        let index = self.constraints.iter().position(|(own, _)| own == key).unwrap_or_else(|| {
            self.constraints.push((key.clone(), key.domain().into()));
            self.constraints.len() - 1
        });
        &mut self.constraints[index].1
    }

    pub fn narrow(&mut self, key: &Key<'r>, constraint: &Constraint<'r>) {
        self.entry(key).narrow(constraint);
    }

    fn narrow_argument(&mut self, path: &str, test: &'r Test) {
        let mut own = Vec::new();
        for check in &test.checks {
            if let Some((within, set)) = largest(check) {
                self.narrow(&Key::Largest(format!("{path}{within}")), &set.into());
            } else if let CheckKind::Fields(tests) = &check.kind
                && tests.0.iter().any(|(_, test)| test.needs_value())
            {
                for (field, test) in &tests.0 {
                    self.narrow_argument(&format!("{path}.{field}"), test);
                }
            } else {
                own.push(check);
            }
        }
        if !own.is_empty() {
            self.narrow(&Key::Argument(path.into()), &Constraint::of_checks(own));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.constraints.iter().any(|(_, constraint)| constraint.set.is_empty())
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.constraints
            .iter()
            .any(|(key, own)| other.get(key).is_some_and(|theirs| own.set.is_disjoint(&theirs.set)))
    }

    pub fn covered_by<'a>(&self, other: &'a Self) -> Cover<'a, 'r> {
        if self.is_disjoint(other)
            || !other.lists.is_none_or(|lists| lists_cover(lists, self.lists))
        {
            return Cover::Nothing;
        }
        let mut cover = Cover::Whole;
        for (key, theirs) in &other.constraints {
            let own = self.get(key).map_or_else(|| Cow::Owned(key.domain().into()), Cow::Borrowed);
            let Some(covered) = theirs.exact_for(&own) else { return Cover::Nothing };
            if !own.set.is_subset(&covered) {
                if matches!(cover, Cover::Part(..)) || own.set.is_disjoint(&covered) {
                    return Cover::Nothing;
                }
                cover = Cover::Part(key, covered);
            }
        }
        let is_excepted = other.exceptions.iter().any(|exception| !exception.is_disjoint(self));
        if is_excepted { Cover::Nothing } else { cover }
    }

    pub fn is_within(&self, other: &Self) -> bool {
        matches!(self.covered_by(other), Cover::Whole)
    }

    /// Whether one of its exceptions covers all of `part`.
    pub fn excepts(&self, part: &Self) -> bool {
        self.exceptions.iter().any(|exception| {
            !exception.lists.is_some_and(Conditions::has_subjects) && part.is_within(exception)
        })
    }

    /// Takes `other` away, if what is left is a region.
    pub fn cut_out(&mut self, other: &Self) -> bool {
        match self.covered_by(other) {
            Cover::Nothing => return false,
            Cover::Part(key, covered) => self.entry(key).set.remove(&covered),
            Cover::Whole => self.entry(&Key::Tool).set = Set::default(),
        }
        true
    }
}

/// What a check of a list says of its largest number, and the path to that within an item.
fn largest(check: &Check) -> Option<(String, Set)> {
    let (mut test, open_end) = match &check.kind {
        CheckKind::All(test) => (test, ["below", "at_most"]),
        CheckKind::Any(test) => (test, ["above", "at_least"]),
        _ => return None,
    };
    let mut within = String::from(".*");
    loop {
        let [check] = &test.checks[..] else { return None };
        let CheckKind::Fields(tests) = &check.kind else {
            return open_end
                .contains(&check.key)
                .then(|| (within, Constraint::of_checks([check]).set));
        };
        let [(field, inner)] = &tests.0[..] else { return None };
        within.extend([".", field]);
        test = inner;
    }
}

/// Whether a call that meets the lists of `narrow` must meet those of `wide`.
fn lists_cover(wide: &Conditions, narrow: Option<&Conditions>) -> bool {
    fn cover<T, L: Deref<Target = [T]>>(
        wide: &Option<L>,
        narrow: &Option<L>,
        covers: fn(&L, &T) -> bool,
    ) -> bool {
        let Some(wide) = wide else { return true };
        let is_covered = |item| covers(wide, item);
        narrow.as_ref().is_some_and(|narrow| narrow.iter().all(is_covered))
    }
    let Some(narrow) = narrow else {
        return !wide.has_subjects() && wide.effects.is_none() && wide.permissions.is_none();
    };
    // Commands, paths and hosts qualify each other, so only a lone list says what it seems to.
    let lists = |own: &Conditions| {
        [own.commands.is_some(), own.paths.is_some(), own.hosts.is_some()]
            .map(u8::from)
            .iter()
            .sum::<u8>()
    };
    (!wide.has_subjects() || (lists(wide), lists(narrow)) == (1, 1))
        && cover(&wide.effects, &narrow.effects, |all, effect| all.contains(effect))
        && cover(&wide.commands, &narrow.commands, CommandMatcher::any_covers)
        && cover(&wide.paths, &narrow.paths, |all: &Indexed<PathMatcher>, path| {
            all.alike(|| path.requirements()).any(|own| own == path)
        })
        && cover(&wide.hosts, &narrow.hosts, Host::any_covers)
        && wide
            .permissions
            .as_ref()
            .is_none_or(|wide| narrow.permissions.as_ref().is_some_and(|narrow| wide.cover(narrow)))
}
