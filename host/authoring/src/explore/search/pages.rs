//! Tries the hints that go with no argument in particular, a page at a time.

use std::rc::Rc;

use serde_json::Value;

use super::ToolSearch;
use crate::explore::{
    Call, Evaluator, axes,
    axis::{Axis, Kind, Relevance, Scale, Unit},
    numbers::{self, Number},
    prober::Prober,
    random,
    sweep::{Point, Sweep},
};

const HINTS_ON_A_PAGE: usize = 32;
const LARGE_AMOUNT: u64 = 1_000_000;

impl ToolSearch<'_> {
    /// Tries one page on one axis. Returns `None` past the last page.
    pub(super) fn deepen<E: Evaluator>(
        &self,
        sweep: Sweep<'_>,
        page: usize,
        prober: &mut Prober<E>,
    ) -> Option<Vec<Point>> {
        match &sweep.axis.kind {
            Kind::Choice(_) => None,
            Kind::Text { .. } => {
                Some(sweep.words(self.hints.texts.chunks(HINTS_ON_A_PAGE).nth(page)?, prober))
            }
            Kind::Scale(scale) => Some(
                sweep.scale(scale, &self.points_on(scale, page)?, prober).into_values().collect(),
            ),
        }
    }

    /// The constants on a page of the hints and their neighbours, or else each hour of the week.
    pub fn points_on(&self, scale: &Scale, page: usize) -> Option<Vec<Number>> {
        if let Unit::Seconds = scale.unit {
            let (monday, hours) = (scale.likely.first()?, 0..axes::WEEK / axes::HOUR);
            return (page == 0).then(|| hours.map(|hour| monday + hour * axes::HOUR).collect());
        }
        let own = scale.likely.iter().filter(|_| page == 0);
        let hinted = self.hints.numbers.chunks(HINTS_ON_A_PAGE / 2).nth(page);
        let constants = own.chain(hinted.or((page == 0).then_some(&[]))?);
        Some(constants.flat_map(|at| [at - 1, at.clone(), at + 1]).collect())
    }

    /// Returns whether there was such a page.
    pub(super) fn flood<E: Evaluator>(
        &mut self,
        base: &Call,
        page: usize,
        prober: &mut Prober<E>,
    ) -> bool {
        let words = self.hints.texts.chunks(HINTS_ON_A_PAGE).nth(page).unwrap_or_default();
        let constants =
            self.hints.numbers.chunks(HINTS_ON_A_PAGE / 4).nth(page).unwrap_or_default();
        let words = words.iter().map(|word| Value::from(word.as_str()));
        let values: Vec<_> = words.chain(constants.iter().map(numbers::json)).collect();
        let is_amount = |(index, axis): &(usize, &Axis)| {
            !self.sensitive.contains_key(index)
                && axis.relevance == Relevance::Likely
                && matches!(axis.kind, Kind::Scale(Scale { unit: Unit::Number, .. }))
        };
        let amounts: Vec<_> = self.target.axes.iter().enumerate().filter(is_amount).collect();
        for value in &values {
            let takes_it = |(index, axis): &(usize, &Axis)| {
                !self.sensitive.contains_key(index)
                    && match &axis.kind {
                        Kind::Text { is_constrained, .. } => value.is_string() && !is_constrained,
                        Kind::Scale(Scale { unit: Unit::Number, .. }) => value.is_number(),
                        _ => false,
                    }
            };
            let axes = self.target.axes.iter().enumerate().filter(takes_it);
            let changes: Vec<_> = axes.map(|(_, axis)| (axis, Some(value.clone()))).collect();
            // A rule about a word often holds only above some amount.
            let large = amounts.iter().map(|(_, axis)| (*axis, Some(LARGE_AMOUNT.into())));
            let with_large = large.chain(changes.clone()).collect();
            for changes in [changes, with_large] {
                if !prober.must_pause() {
                    let call = random::apply(base, changes, |call| prober.is_valid(call));
                    self.try_call(Rc::new(call), prober);
                }
            }
        }
        !values.is_empty()
    }
}
