//! Makes a call, or a sequence of them, as small as it can be while its answer stays of interest.

use std::rc::Rc;

use bigdecimal::{RoundingMode, Signed, Zero};
use serde_json::Value;

use super::{
    Call, Evaluator, Run,
    axis::{self, Step},
    numbers::{self, Number},
    prober::{Prober, Seen, Trial},
    target::Target,
};

const PASSES_MAX: usize = 4;

struct Shrinker<'a, 'b, E: Evaluator> {
    prober: &'a mut Prober<'b, E>,
    holds: &'a dyn Fn(&Seen) -> bool,
    trial: Trial,
}

pub fn shrink<E: Evaluator>(
    prober: &mut Prober<E>,
    targets: &[Target],
    trial: Trial,
    holds: &dyn Fn(&Seen) -> bool,
) -> Trial {
    let mut shrinker = Shrinker { prober, holds, trial };
    for _ in 0..PASSES_MAX {
        let before = shrinker.trial.clone();
        shrinker.drop_calls();
        shrinker.simplify_runs();
        // The last first, since to change an earlier call is to evaluate all that follow again.
        for position in (0..shrinker.trial.len()).rev() {
            let is_repeat = position + 2 < shrinker.trial.len()
                && shrinker.trial[position] == shrinker.trial[position + 1];
            if let Some(target) =
                Target::of(targets, &shrinker.trial[position]).filter(|_| !is_repeat)
            {
                shrinker.simplify(target, position, &[]);
            }
        }
        if shrinker.trial == before {
            break;
        }
    }
    shrinker.trial
}

/// Removes runs of items, from long runs to short ones, wherever `accept` takes what is left.
fn thin<T: Clone>(mut items: Vec<T>, mut accept: impl FnMut(&[T]) -> bool) {
    let mut length = items.len();
    while length > 0 {
        // Within a long text or list, only its ends are worth the calls.
        let (mut end, mut failures) = (items.len(), 0);
        while end >= length {
            let rest = [&items[..end - length], &items[end..]].concat();
            if accept(&rest) {
                items = rest;
            } else {
                failures += 1;
            }
            end -= length;
            if failures >= 12 {
                end = if failures == 12 { end.min(length) } else { 0 };
            }
        }
        length = (length / 2).min(items.len());
    }
}

impl<E: Evaluator> Shrinker<'_, '_, E> {
    fn accept(&mut self, trial: Trial) -> bool {
        let holds = trial == self.trial
            || self.prober.probe(&trial).is_some_and(|seen| (self.holds)(&seen));
        if holds {
            self.trial = trial;
        }
        holds
    }

    fn drop_calls(&mut self) {
        let mut earlier = self.trial.clone();
        let last = earlier.pop();
        thin(earlier, |rest| self.accept(rest.iter().chain(&last).cloned().collect()));
    }

    fn edit_each(&mut self, edit: impl Fn(&mut Call)) -> bool {
        let mut trial = Trial::new();
        for group in self.trial.chunk_by(|one, next| one == next) {
            let mut call = Call::clone(&group[0]);
            edit(&mut call);
            trial.extend(std::iter::repeat_n(Rc::new(call), group.len()));
        }
        self.accept(trial)
    }

    fn simplify_runs(&mut self) {
        self.edit_each(|call| call.now_ms = None);
        self.edit_each(|call| call.run.autonomous = false);
        self.edit_each(|call| call.run.confined = false);
        self.edit_each(|call| call.run.read_only = false);
        self.edit_each(|call| call.run.second_run = false);
        if let [first, .., last] = &self.trial[..]
            && first.run != last.run
        {
            let run = Run { second_run: true, ..first.run.clone() };
            let last = Rc::new(Call { run, ..Call::clone(last) });
            self.accept([&self.trial[..self.trial.len() - 1], &[last]].concat());
        }
        let names = |trial: &Trial| {
            super::hints::distinct(
                trial.iter().flat_map(|call| call.run.attributes.keys().cloned()),
            )
        };
        thin(names(&self.trial), |kept| {
            self.edit_each(|call| call.run.attributes.retain(|name, _| kept.contains(name)))
        });
        for name in names(&self.trial) {
            self.edit_each(|call| drop(call.run.attributes.remove(&name)));
            self.edit_each(|call| {
                call.run.attributes.get_mut(&name).into_iter().for_each(|text| *text = "a".into())
            });
        }
    }

    /// Changes the call at `position` and its repeats. Failing that, it changes each call that has
    /// the same value there, as where they must name the same customer.
    fn replace(&mut self, position: usize, steps: &[Step], value: Value) -> bool {
        let old = Rc::clone(&self.trial[position]);
        let mut new = Call::clone(&old);
        axis::at_mut(&mut new.arguments, steps).into_iter().for_each(|own| *own = value.clone());
        let (new, last) = (Rc::new(new), self.trial.len() - 1);
        let is_repeat =
            |at: usize, call: &Rc<Call>| (at == last) == (position == last) && *call == old;
        let calls = self.trial.iter().enumerate();
        let trial =
            calls.map(|(at, call)| Rc::clone(if is_repeat(at, call) { &new } else { call }));
        let was = axis::at(&old.arguments, steps);
        self.accept(trial.collect())
            || (last > 0
                && self.edit_each(|call| {
                    let own =
                        axis::at_mut(&mut call.arguments, steps).filter(|own| Some(&**own) == was);
                    own.into_iter().for_each(|own| *own = value.clone());
                }))
    }

    fn simplify(&mut self, target: &Target, position: usize, steps: &[Step]) {
        let current = |own: &Self| axis::at(&own.trial[position].arguments, steps).cloned();
        let Some(value) = current(self).filter(|_| !self.prober.must_pause()) else { return };
        if target.plain_values(steps).into_iter().any(|plain| self.replace(position, steps, plain))
        {
            return;
        }
        let mut replace = |value: Value| self.replace(position, steps, value);
        match value {
            Value::Object(members) => {
                thin(members.into_iter().collect(), |rest| replace(rest.iter().cloned().collect()));
            }
            Value::Array(items) => thin(items, |rest| replace(rest.into())),
            Value::String(text) => match numbers::parse(&text) {
                Some(number) => lessen(number, |less| replace(numbers::text(less).into())),
                None => {
                    thin(text.chars().collect(), |rest| replace(String::from_iter(rest).into()))
                }
            },
            Value::Number(_) => {
                lessen(numbers::of(&value).unwrap_or_default(), |less| {
                    replace(numbers::json(less))
                });
            }
            Value::Null | Value::Bool(_) => {}
        }
        let inner: Vec<_> = match current(self) {
            Some(Value::Object(members)) => members.keys().cloned().map(Step::Key).collect(),
            Some(Value::Array(items)) => (0..items.len()).map(Step::Index).collect(),
            _ => Vec::new(),
        };
        for step in inner {
            self.simplify(target, position, &[steps, &[step]].concat());
        }
    }
}

/// Looks for the fewest digits after the point, and then for the least distance from zero.
fn lessen(number: Number, mut accept: impl FnMut(&Number) -> bool) {
    if number.is_zero() || accept(&Number::zero()) {
        return;
    }
    let sign = if number.is_negative() && !accept(&number.abs()) { -1 } else { 1 };
    let mut accept = |size: &Number| accept(&(size * sign));
    let size = number.abs();
    let roundings = (0..numbers::decimals(&size)).flat_map(|decimals| {
        [RoundingMode::Floor, RoundingMode::Ceiling]
            .map(|mode| size.with_scale_round(decimals, mode))
    });
    let mut high = roundings.into_iter().find(&mut accept).unwrap_or_else(|| size.clone());
    let (mut low, step) = (Number::zero(), numbers::power_of_ten(-numbers::decimals(&high)));
    if !accept(&(&high - &step)) {
        // Either the number is at a boundary, or only some numbers will do, and perhaps a small one.
        if !high.is_integer() {
            accept(&(&high % Number::from(1)));
        }
        return;
    }
    high -= &step;
    while let Some(middle) = numbers::between(&low, &high, &step) {
        // A round number may be whole, where the answer needs a fraction.
        match [middle.clone(), &middle + &step]
            .into_iter()
            .find(|size| *size < high && accept(size))
        {
            Some(accepted) => high = accepted,
            None => low = middle,
        }
    }
}
