//! Repeats the calls that add to counters, up to their limits, and searches on from there.

use std::{collections::HashMap, iter::repeat_n, rc::Rc};

use super::{
    Call, Evaluator, axes,
    axis::{Axis, Kind, Relevance, Scale, Unit, Variable},
    hints::distinct,
    prober::{Class, Prober, Seen, Trial},
    shrink,
    sweep::Sweep,
    target::Target,
};

const EDGES_MAX: usize = 4;
const CALLS_TO_SHRINK: u64 = 150;

/// After `count` calls of `repeated`, and not before, `call` gets this answer.
#[derive(PartialEq)]
pub struct Limit {
    pub repeated: Rc<Call>,
    pub count: usize,
    pub call: Rc<Call>,
    pub class: Class,
    pub needs_approvals: bool,
}

#[derive(Default)]
pub struct Sequences {
    pub limits: Vec<Limit>,
    /// The calls that were repeated to their limit, and how many readers were known then.
    finished: HashMap<Rc<Call>, usize>,
}

struct Repeater<'a, 'b, E: Evaluator> {
    targets: &'a [Target],
    prober: &'a mut Prober<'b, E>,
    readers: &'a [Rc<Call>],
    limits: &'a mut Vec<Limit>,
}

impl Sequences {
    /// It spends nothing on a policy that keeps no counters.
    pub fn search<E: Evaluator>(
        &mut self,
        targets: &[Target],
        prober: &mut Prober<E>,
        budget: u64,
        repeats_max: u64,
    ) {
        let (mut adders, readers) = adders_and_readers(targets, prober);
        adders.retain(|adder| self.finished.get(adder) != Some(&readers.len()));
        let end = prober.spent().saturating_add(budget);
        let mut repeater =
            Repeater { targets, prober, readers: &readers, limits: &mut self.limits };
        for (index, adder) in adders.iter().enumerate() {
            // Most calls need less than their share of the budget, so each may take more than that.
            let rest = end.saturating_sub(repeater.prober.spent());
            repeater.prober.allow(if index + 1 < adders.len() { rest / 2 } else { rest });
            if repeater.repeat(adder, usize::try_from(repeats_max).unwrap_or(usize::MAX)) {
                self.finished.insert(Rc::clone(adder), readers.len());
            }
        }
    }
}

fn adders_and_readers<E: Evaluator>(
    targets: &[Target],
    prober: &mut Prober<E>,
) -> (Vec<Rc<Call>>, Vec<Rc<Call>>) {
    let (mut adders, mut readers) = (Vec::new(), Vec::new());
    for ((_, _, class), uses) in prober.counter_uses.clone() {
        let mut shrunk = |call: Rc<Call>, holds: &dyn Fn(&Seen) -> bool| {
            prober.allow(CALLS_TO_SHRINK);
            shrink::shrink(prober, targets, vec![call], &|seen| seen.class == class && holds(seen))
        };
        if let Some((call, largest)) = uses.largest_adder {
            adders.extend(shrunk(call, &|seen| seen.answer.added >= Some(largest)));
        }
        if let Some(call) = uses.first_adder {
            adders.extend(shrunk(call, &|seen| seen.answer.added.is_some()));
        }
        if let Some(call) = uses.first_reader {
            readers.extend(shrunk(call, &|seen| seen.answer.reads_counters));
        }
    }
    let mut adders = distinct(adders);
    // A sequence that needs nobody's approval is the easier one to reproduce.
    adders.sort_by_cached_key(|call| prober.probe_one(call).map(|seen| seen.answer.was_approved));
    (adders, distinct(readers))
}

fn repeated(call: &Rc<Call>, count: usize) -> Trial {
    repeat_n(Rc::clone(call), count).collect()
}

impl<E: Evaluator> Repeater<'_, '_, E> {
    /// Returns whether the call was repeated until it no longer went ahead.
    fn repeat(&mut self, adder: &Rc<Call>, repeats_max: usize) -> bool {
        let mut count = 0;
        while count < repeats_max
            && self.after(adder, count, adder).is_some_and(|seen| seen.answer.added.is_some())
        {
            count += 1;
        }
        // A call that reads a counter is tried in the same run, and at the same time, as the one that adds.
        let beside = |reader: &Rc<Call>| {
            let mut call = Call { now_ms: reader.now_ms.or(adder.now_ms), ..Call::clone(reader) };
            if call.run == Default::default() {
                call.run = adder.run.clone();
            }
            Rc::new(call)
        };
        let readers =
            distinct([Rc::clone(adder)].into_iter().chain(self.readers.iter().map(beside)));
        let mut edges = Vec::new();
        for reader in &readers {
            let mut counts = Vec::new();
            self.bisect(adder, reader, (0, count), &mut counts);
            // Another call of the same tool that changes at the same count meets the same limit.
            let is_known = |count: &usize| {
                reader.tool == adder.tool
                    && edges.iter().any(|(_, known): &(_, usize)| known.abs_diff(*count) <= 1)
            };
            counts.retain(|count| !is_known(count));
            edges.extend(counts.into_iter().rev().map(|count| (reader, count)));
        }
        for (reader, count) in edges {
            self.search_around(adder, count, reader);
        }
        count < repeats_max && !self.prober.must_pause()
    }

    fn after(&mut self, adder: &Rc<Call>, count: usize, call: &Rc<Call>) -> Option<Seen> {
        self.prober.probe(&[repeated(adder, count), vec![Rc::clone(call)]].concat())
    }

    /// Finds the counts at which the reader's answer has just changed.
    fn bisect(
        &mut self,
        adder: &Rc<Call>,
        reader: &Rc<Call>,
        (low, high): (usize, usize),
        counts: &mut Vec<usize>,
    ) {
        let ends = self.after(adder, low, reader).zip(self.after(adder, high, reader));
        let Some((_, seen)) = ends.filter(|(below, above)| below.class != above.class) else {
            return;
        };
        if high - low > 1 {
            for half in [(low, low.midpoint(high)), (low.midpoint(high), high)] {
                if counts.len() < EDGES_MAX {
                    self.bisect(adder, reader, half, counts);
                }
            }
            return;
        }
        counts.push(high);
        let limit = Limit {
            repeated: Rc::clone(adder),
            count: high,
            call: Rc::clone(reader),
            class: seen.class,
            needs_approvals: seen.follows_an_approval,
        };
        if !self.limits.contains(&limit) {
            self.limits.push(limit);
        }
    }

    /// Past the limit, another customer, run or hour may start afresh. Just before it, an amount
    /// can bring the total to the limit exactly.
    fn search_around(&mut self, adder: &Rc<Call>, count: usize, reader: &Rc<Call>) {
        let axes_of = |call| Target::of(self.targets, call).map_or(&[][..], |target| &target.axes);
        let (before, second_run) = (repeated(adder, count), axes::second_run());
        let may_matter = |axis: &&Axis| match (&axis.variable, &axis.kind) {
            (Variable::Time, kind) => matches!(kind, Kind::Choice(_)),
            (Variable::Argument(_), Kind::Scale(Scale { unit: Unit::Digits, .. })) => true,
            _ => axis.relevance < Relevance::Unlikely,
        };
        for axis in [&second_run].into_iter().chain(axes_of(reader).iter().filter(may_matter)) {
            Sweep { before: &before, base: reader, after: None, axis }.likely(self.prober);
        }
        let is_amount = |axis: &&Axis| matches!(axis.kind, Kind::Scale(_)) && may_matter(axis);
        for axis in axes_of(adder).iter().filter(is_amount) {
            let sweep = Sweep { before: &before[1..], base: adder, after: Some(reader), axis };
            sweep.likely(self.prober);
        }
    }
}
