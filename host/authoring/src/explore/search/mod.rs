//! Decides which single calls to try next, for each tool.

mod batches;
mod pages;

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    rc::Rc,
    slice,
};

use rand::rngs::StdRng;
use serde_json::Value;

use super::{
    Call, Evaluator,
    axis::{Axis, Kind, Relevance, Variable},
    hints::Hints,
    prober::{Class, Prober},
    shrink,
    sweep::{Point, Sweep},
    target::Target,
};

const CALLS_IN_A_JOB_MAX: u64 = 600;
/// This many bases are kept for each axis and change of answer, since a limit
/// may differ for each of several currencies.
const BASES_FOR_AN_EDGE_MAX: usize = 12;
/// Jobs that are less urgent than this alternate with random calls.
const URGENT: usize = 2;

pub struct ToolSearch<'a> {
    pub target: &'a Target,
    pub hints: &'a Hints,
    /// The calls that sweeps start from, the plain one first.
    pub bases: Vec<Rc<Call>>,
    /// A small call for each answer.
    pub classes: BTreeMap<Class, Rc<Call>>,
    /// The axes that are known to matter, with values at which the answer changed.
    pub sensitive: BTreeMap<usize, Vec<Value>>,
    /// The waiting jobs, ordered by urgency and then by age.
    jobs: BTreeMap<(usize, usize), Job>,
    jobs_made: usize,
    edges: HashMap<(usize, Class, Class), usize>,
    promise: u64,
    spent: u64,
    /// By how many calls the less urgent jobs are ahead of the random ones.
    lead: i64,
    is_exhausted: bool,
}

enum Job {
    /// Shrinks a call with a new answer, and makes it a base.
    Adopt(Point),
    Sweep {
        base: Rc<Call>,
        axis: usize,
    },
    /// Makes calls from the values that the policy names together.
    Imitate,
    /// Tries a page of the hints on an axis that matters.
    Deepen {
        base: Rc<Call>,
        axis: usize,
        page: usize,
    },
    /// Tries a page of the hints on all of the other axes at once.
    Flood {
        base: Rc<Call>,
        page: usize,
    },
}

/// Spends a budget on the tools, and more of it on those that have shown more.
pub fn share<E: Evaluator>(
    searches: &mut [ToolSearch<'_>],
    prober: &mut Prober<E>,
    rng: &mut StdRng,
    budget: u64,
) {
    let end = prober.spent().saturating_add(budget);
    while prober.spent() < end && !prober.is_done() {
        let open = searches.iter_mut().filter(|search| !search.is_exhausted);
        let Some(search) = open.min_by_key(|search| search.spent / search.weight()) else { return };
        prober.allow(CALLS_IN_A_JOB_MAX.min(end - prober.spent()).max(CALLS_IN_A_JOB_MAX / 4));
        search.step(prober, rng);
    }
}

impl<'a> ToolSearch<'a> {
    /// Evaluates the plain call and the seeds, however small the budget is.
    pub fn start<E: Evaluator>(
        target: &'a Target,
        hints: &'a Hints,
        prober: &mut Prober<E>,
    ) -> Self {
        let mut search = Self {
            target,
            hints,
            bases: Vec::new(),
            classes: BTreeMap::new(),
            sensitive: BTreeMap::new(),
            jobs: BTreeMap::new(),
            jobs_made: 0,
            edges: HashMap::new(),
            promise: Self::promise(target, hints),
            spent: 0,
            lead: 0,
            is_exhausted: false,
        };
        prober.allow(CALLS_IN_A_JOB_MAX);
        search.add_base(&target.plain, 0);
        [1, 1, 2, 2, 2, 2].into_iter().for_each(|rank| search.push(rank, Job::Imitate));
        for call in [&target.plain].into_iter().chain(&target.seeds) {
            search.try_call(Rc::clone(call), prober);
            search.add_base(call, 3);
        }
        search
    }

    fn weight(&self) -> u64 {
        self.promise + 3 * u64::from(self.classes.len() > 1)
    }

    /// The weight is greater for a tool whose arguments the policy names, and greater
    /// again if the policy changed near them.
    fn promise(target: &Target, hints: &Hints) -> u64 {
        let arguments =
            target.axes.iter().filter(|axis| matches!(axis.variable, Variable::Argument(_)));
        let mentions: Vec<_> = arguments.flat_map(|axis| hints.mentions_of(axis.key())).collect();
        let own = hints.mentions_of(&target.plain.tool).iter();
        let is_changed =
            own.chain(mentions.iter().copied()).any(|mention| mention.is_near_a_change);
        1 + 2 * u64::from(!mentions.is_empty()) + 4 * u64::from(is_changed)
    }

    fn step<E: Evaluator>(&mut self, prober: &mut Prober<E>, rng: &mut StdRng) {
        let (spent, calls) = (prober.spent(), prober.calls());
        let is_urgent = self.jobs.first_key_value().is_some_and(|((rank, _), _)| *rank <= URGENT);
        let job = (is_urgent || self.lead <= 0).then(|| self.jobs.pop_first()).flatten();
        let is_random = job.is_none();
        match job {
            Some((_, job)) => self.run(job, prober, rng),
            None => self.try_random_calls(prober, rng),
        }
        let cost = (prober.spent() - spent).max(1);
        self.spent += cost;
        if is_random {
            self.lead = (self.lead - cost.cast_signed()).max(0);
        } else if !is_urgent {
            self.lead += cost.cast_signed();
        }
        self.is_exhausted = is_random && self.jobs.is_empty() && prober.calls() == calls;
    }

    fn push(&mut self, rank: usize, job: Job) {
        self.jobs_made += 1;
        self.jobs.insert((rank, self.jobs_made), job);
    }

    fn add_base(&mut self, base: &Rc<Call>, rank: usize) {
        if self.bases.contains(base) {
            return;
        }
        self.bases.push(Rc::clone(base));
        for (axis, Axis { relevance, .. }) in self.target.axes.iter().enumerate() {
            let delay = match relevance {
                _ if self.sensitive.contains_key(&axis) => 0,
                Relevance::Likely => 1,
                Relevance::Possible => 2 + rank,
                Relevance::Unlikely => 3 + rank,
                Relevance::Guess => continue,
            };
            self.push(rank + delay, Job::Sweep { base: Rc::clone(base), axis });
        }
        self.push(2 * rank + 2, Job::Flood { base: Rc::clone(base), page: 0 });
    }

    fn try_call<E: Evaluator>(&mut self, call: Rc<Call>, prober: &mut Prober<E>) -> Option<Point> {
        let point = Point { class: prober.probe_one(&call)?.class, call };
        self.note(&point);
        Some(point)
    }

    fn note(&mut self, point: &Point) {
        if let Entry::Vacant(entry) = self.classes.entry(point.class) {
            entry.insert(Rc::clone(&point.call));
            self.push(0, Job::Adopt(point.clone()));
        }
    }

    fn run<E: Evaluator>(&mut self, job: Job, prober: &mut Prober<E>, rng: &mut StdRng) {
        let axes = &self.target.axes;
        match job {
            Job::Adopt(point) => self.adopt(&point, prober),
            Job::Imitate => self.try_imitations(prober, rng),
            Job::Sweep { base, axis } => {
                let points = Sweep::alone(&base, &axes[axis]).likely(prober);
                if self.study(&base, axis, &points, prober) {
                    self.push(3 + self.bases.len() / 8, Job::Deepen { base, axis, page: 0 });
                }
            }
            Job::Deepen { base, axis, page } => {
                let sweep = Sweep::alone(&base, &axes[axis]);
                let Some(points) = self.deepen(sweep, page, prober) else { return };
                self.study(&base, axis, &points, prober);
                self.push(4 + page, Job::Deepen { base, axis, page: page + 1 });
            }
            Job::Flood { base, page } => {
                if self.flood(&base, page, prober) {
                    let delay = if base == self.target.plain { 3 } else { 6 };
                    self.push(delay + page, Job::Flood { base, page: page + 1 });
                }
            }
        }
    }

    fn adopt<E: Evaluator>(&mut self, Point { call, class }: &Point, prober: &mut Prober<E>) {
        let (targets, trial) = (slice::from_ref(self.target), vec![Rc::clone(call)]);
        let shrunk = shrink::shrink(prober, targets, trial, &|seen| seen.class == *class);
        let Some(base) = shrunk.first() else { return };
        let is_first = self.classes.get(class) == Some(call);
        if is_first {
            self.classes.insert(*class, Rc::clone(base));
        }
        // What is left after shrinking is what the answer needs.
        for (index, axis) in self.target.axes.iter().enumerate() {
            let needed = axis.get(base).filter(|value| Some(value) != axis.plain().as_ref());
            if let (Kind::Text { .. }, Some(word @ Value::String(_))) = (&axis.kind, needed) {
                self.learn(index, Some(word));
            }
        }
        self.add_base(base, if is_first { 1 } else { 3 });
    }

    fn learn(&mut self, axis: usize, value: Option<Value>) {
        let known = self.sensitive.entry(axis).or_default();
        known.extend(value.filter(|value| known.len() < 64 && !known.contains(value)));
    }

    /// Goes on from each point at which the answer changed. Returns whether there is one.
    fn study<E: Evaluator>(
        &mut self,
        base: &Rc<Call>,
        index: usize,
        points: &[Point],
        prober: &mut Prober<E>,
    ) -> bool {
        points.iter().for_each(|point| self.note(point));
        let axis = &self.target.axes[index];
        let edges: Vec<_> = match (&axis.kind, prober.probe_one(base)) {
            (Kind::Scale(_), _) => points
                .windows(2)
                .flat_map(|pair| [(pair[1].class, &pair[0]), (pair[0].class, &pair[1])])
                .collect(),
            (_, Some(seen)) => points.iter().map(|point| (seen.class, point)).collect(),
            (_, None) => Vec::new(),
        };
        let mut has_changed = false;
        for (from, point) in edges.into_iter().filter(|(from, point)| *from != point.class) {
            has_changed = true;
            self.learn(index, axis.get(&point.call));
            let count = self.edges.entry((index, from, point.class)).or_default();
            if *count < BASES_FOR_AN_EDGE_MAX && !self.bases.contains(&point.call) {
                let delay = if matches!(axis.kind, Kind::Choice(_)) { *count / 4 } else { *count };
                *count += 1;
                self.add_base(&point.call, 2 + delay);
            }
        }
        has_changed
    }
}
