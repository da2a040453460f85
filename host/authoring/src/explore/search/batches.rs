//! Batches of calls in which several things change at once.

use std::rc::Rc;

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use super::ToolSearch;
use crate::explore::{
    Call, Evaluator,
    axis::{Kind, Relevance, Variable},
    mentions::Mention,
    prober::Prober,
    random,
    sweep::Sweep,
};

const CALLS_IN_A_BATCH: usize = 24;

impl ToolSearch<'_> {
    pub(super) fn try_random_calls<E: Evaluator>(
        &mut self,
        prober: &mut Prober<E>,
        rng: &mut StdRng,
    ) {
        let mut points = Vec::new();
        for _ in 0..CALLS_IN_A_BATCH {
            let imitation =
                rng.random_bool(0.5).then(|| self.imitate_a_rule(prober, rng)).flatten();
            let mut call = imitation.unwrap_or_else(|| self.random_call(prober, rng));
            if rng.random_bool(0.3) {
                let mut joined = call.clone();
                random::join_lists(&mut joined.arguments, &self.random_call(prober, rng).arguments);
                call = if prober.is_valid(&joined) { joined } else { call };
            }
            points.extend(self.try_call(Rc::new(call), prober));
        }
        // A known answer may have been reached in a new way, with limits of its own.
        let Some(point) = points.choose(rng) else { return };
        let is_scale = |axis: &usize| matches!(self.target.axes[*axis].kind, Kind::Scale(_));
        let scales: Vec<_> = self.sensitive.keys().copied().filter(is_scale).collect();
        match scales.choose(rng).filter(|_| rng.random_bool(0.5)) {
            Some(axis) => {
                let points = Sweep::alone(&point.call, &self.target.axes[*axis]).likely(prober);
                points.iter().for_each(|point| self.note(point));
            }
            None if self.classes.len() > 1 => self.adopt(point, prober),
            None => {}
        }
    }

    pub(super) fn try_imitations<E: Evaluator>(
        &mut self,
        prober: &mut Prober<E>,
        rng: &mut StdRng,
    ) {
        for _ in 0..CALLS_IN_A_BATCH {
            let Some(call) = self.imitate_a_rule(prober, rng) else { return };
            self.try_call(Rc::new(call), prober);
        }
    }

    /// Takes a location in the policy, and gives each argument that is named near it a value from there.
    fn imitate_a_rule<E: Evaluator>(
        &self,
        prober: &mut Prober<E>,
        rng: &mut StdRng,
    ) -> Option<Call> {
        let axes = || self.target.axes.iter().filter(|axis| axis.relevance <= Relevance::Possible);
        let all: Vec<_> = axes().flat_map(|axis| self.hints.mentions_of(axis.key())).collect();
        let weight = |mention: &&Mention| if mention.is_near_a_change { 16 } else { 1 };
        let centre = all.choose_weighted(rng, weight).ok()?.position;
        let base = self.bases.choose(rng).filter(|_| rng.random_bool(0.2));
        let (base, reach) = (base.unwrap_or(&self.target.plain), rng.random_range(10..50));
        let mut changes = Vec::new();
        for axis in axes() {
            let distance = |mention: &&Mention| mention.position.abs_diff(centre);
            let nearest = self.hints.mentions_of(axis.key()).iter().min_by_key(distance);
            if let Some(mention) = nearest.filter(|mention| distance(mention) <= reach) {
                // A rule may also hold where an argument is anything but what it names.
                let named = random::among(&mention.values, axis, base, rng)
                    .filter(|_| rng.random_bool(0.9));
                changes.push((axis, named.or_else(|| random::value(axis, base, self.hints, rng))));
            }
        }
        Some(random::apply(base, changes, |call| prober.is_valid(call)))
    }

    fn random_call<E: Evaluator>(&self, prober: &mut Prober<E>, rng: &mut StdRng) -> Call {
        let base = self.bases.choose(rng).unwrap_or(&self.target.plain);
        let (share, mut changes) = (random::share_to_change(rng), Vec::new());
        for (index, axis) in self.target.axes.iter().enumerate() {
            let learned = self.sensitive.get(&index);
            let chance = match (axis.relevance, &axis.variable) {
                (Relevance::Likely, _) => 1.0,
                _ if learned.is_some() => 0.8,
                (Relevance::Possible, _) if matches!(axis.kind, Kind::Choice(_)) => 0.3,
                (Relevance::Possible, _) => 0.6,
                (Relevance::Unlikely, Variable::Argument(_) | Variable::Attribute(_)) => 0.03,
                (Relevance::Unlikely, _) => 0.2,
                (Relevance::Guess, _) => 0.02,
            };
            if rng.random_bool(share * chance) {
                let known = learned.and_then(|values| values.choose(rng)).cloned();
                let known = known.filter(|_| rng.random_bool(0.4));
                changes.push((axis, known.or_else(|| random::value(axis, base, self.hints, rng))));
            }
        }
        random::apply(base, changes, |call| prober.is_valid(call))
    }
}
