//! The parts of the input that a body reads, and the tools that it reads them for.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_policy::description::Type;
use rego_engine::{Location, Value};

use super::{
    Analyzer,
    conditions::{Tools, common_tools},
    domain::Operator,
    path::Path,
    shape::Shape,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub at: Location,
    pub path: Path,
    pub demand: Demand,
}

/// What a use needs of the field, besides that it is there.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub types: Vec<Type>,
    pub equals: Vec<Value>,
    pub bound: Option<(Operator, Value)>,
    pub hint: Option<String>,
    pub need: Need,
}

/// Whether a call may leave the field out.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    #[default]
    None,
    /// It is in arithmetic with another argument, so that depends on the rule that uses the result.
    Operand,
    Required,
}

impl Demand {
    pub fn is_number(&self) -> bool {
        self.types == [Type::Number]
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    pub of: Use,
    pub tools: Tools,
    /// The body cannot hold without it.
    pub is_required: bool,
    /// Its body lists the tools, so each of them must have it.
    pub in_each: bool,
}

pub type Reads = BTreeSet<Read>;

impl Analyzer<'_> {
    pub(super) fn read(&mut self, path: &Path, demand: Demand, line: u32) {
        let path = path.anonymous();
        let is_at_odds = |(own, kind): &(Path, Type)| *own == path && !demand.types.contains(kind);
        let is_guarded =
            self.frame.type_tests.contains(&path) && !self.frame.types.iter().any(is_at_odds);
        let demand = if is_guarded { Demand::default() } else { demand };
        let of = Use { at: self.at(line), path, demand };
        self.frame.reads.insert(Read { of, tools: None, is_required: true, in_each: false });
    }

    /// Notes that `shape` is used as one of `types`.
    pub(super) fn demand(&mut self, shape: &Shape, types: &[Type], line: u32) {
        self.demand_of(shape, &Demand { types: types.into(), ..Demand::default() }, line);
    }

    pub(super) fn demand_of(&mut self, shape: &Shape, demand: &Demand, line: u32) {
        match shape {
            Shape::Input(path) => self.read(path, demand.clone(), line),
            Shape::Cases(cases) => {
                for case in cases.iter() {
                    self.supposing(&case.when, |this| this.demand_of(&case.shape, demand, line));
                }
            }
            _ => {}
        }
    }

    /// Notes the fields that `shape` is one of, if there are several.
    pub(super) fn note_alternatives(&mut self, shape: &Shape) {
        let (mut pending, mut paths) = (vec![shape], BTreeSet::new());
        while let Some(shape) = pending.pop() {
            match shape {
                Shape::Input(path) => paths.extend([path.anonymous()]),
                Shape::Cases(cases) => {
                    let for_any_tool = cases.iter().filter(|case| case.when.tools().is_none());
                    pending.extend(for_any_tool.map(|case| &case.shape));
                }
                Shape::Collection(entry) => pending.push(&entry.1),
                _ => {}
            }
        }
        if paths.len() > 1 {
            self.found.alternatives.extend(paths);
        }
    }

    /// Takes the reads of the body that has ended, narrowed to the tools that it holds for.
    pub(super) fn take_reads(&mut self) -> Reads {
        let tools = self.frame.when.tools();
        let is_certain = tools.is_some() && !self.frame.is_supposed && !self.is_mocked;
        let mut reads = Reads::new();
        for read in std::mem::take(&mut self.frame.reads) {
            let read = Read { tools: common_tools(&read.tools, &tools), ..read };
            if read.tools.as_ref().is_some_and(BTreeSet::is_empty) {
                continue;
            }
            // Whoever calls this body, it is dead if its own tools lack what it requires.
            if is_certain && read.is_required {
                let Demand { equals, bound, .. } = &read.of.demand;
                let in_each = self.frame.lists_tools && equals.is_empty() && bound.is_none();
                self.found.reads.insert(Read { in_each, ..read.clone() });
            }
            reads.insert(read);
        }
        reads
    }
}

pub fn optional(reads: Reads) -> impl Iterator<Item = Read> {
    reads.into_iter().map(|read| Read { is_required: false, ..read })
}

/// The reads of a rule that holds if any of its branches does.
pub fn of_any(branches: Vec<Reads>) -> Reads {
    let required = |reads: &Reads| -> BTreeSet<Path> {
        reads.iter().filter(|read| read.is_required).map(|read| read.of.path.clone()).collect()
    };
    let common = branches.iter().map(required).reduce(|all, one| &all & &one).unwrap_or_default();
    let is_only = branches.len() == 1;
    let weaken = |read: Read| {
        let is_common = common.contains(&read.of.path) && read.of.demand == Demand::default();
        Read { is_required: read.is_required && (is_only || is_common), ..read }
    };
    branches.into_iter().flatten().map(weaken).collect()
}

/// A function with several branches may be written for more values than one caller has.
pub fn of_general_function(reads: Reads) -> Reads {
    let mut types = BTreeMap::<Path, BTreeSet<Vec<Type>>>::new();
    for Read { of, .. } in reads.iter().filter(|read| !read.of.demand.types.is_empty()) {
        types.entry(of.path.clone()).or_default().insert(of.demand.types.clone());
    }
    let weaken = |mut read: Read| {
        read.of.demand.bound = None;
        if types.get(&read.of.path).is_some_and(|types| types.len() > 1) {
            read.of.demand = Demand::default();
        }
        read
    };
    reads.into_iter().map(weaken).collect()
}

/// Adds to the reads that are `certain` each other use, with all the tools that reach it.
pub fn merge(certain: &mut Reads, others: Reads) {
    let settled: BTreeSet<Use> = certain.iter().map(|read| read.of.clone()).collect();
    let mut merged = BTreeMap::<Use, Tools>::new();
    for Read { of, tools, .. } in others.into_iter().filter(|read| !settled.contains(&read.of)) {
        let all = merged.entry(of).or_insert_with(|| Some(BTreeSet::new()));
        *all = all.as_ref().zip(tools.as_ref()).map(|(all, more)| all | more);
    }
    let read = |(of, tools)| Read { of, tools, is_required: false, in_each: false };
    certain.extend(merged.into_iter().map(read));
}
