//! Moves one call along one axis, and bisects wherever the answer changes.

use std::{collections::BTreeMap, rc::Rc};

use bigdecimal::RoundingMode;
use serde_json::Value;

use super::{
    Call, Evaluator,
    axis::{Axis, Kind, Scale},
    numbers::{self, Number},
    prober::{Class, Prober},
};

/// This bounds a sweep, since an answer that depends on a remainder changes without end.
const BISECTIONS_MAX: usize = 300;
const WORDS_VARIED: usize = 3;

/// The call that moves, and the calls around it.
#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    pub before: &'a [Rc<Call>],
    pub base: &'a Call,
    pub after: Option<&'a Rc<Call>>,
    pub axis: &'a Axis,
}

#[derive(Clone)]
pub struct Point {
    pub call: Rc<Call>,
    pub class: Class,
}

impl<'a> Sweep<'a> {
    pub fn alone(base: &'a Call, axis: &'a Axis) -> Self {
        Self { before: &[], base, after: None, axis }
    }

    /// Tries the axis's own values.
    pub fn likely<E: Evaluator>(self, prober: &mut Prober<E>) -> Vec<Point> {
        match &self.axis.kind {
            Kind::Choice(values) => {
                values.iter().filter_map(|value| self.at(value.clone(), prober)).collect()
            }
            Kind::Text { likely, .. } => self.words(likely, prober),
            Kind::Scale(scale) => self.scale(scale, &[], prober).into_values().collect(),
        }
    }

    /// A word that changes the answer is also tried longer, shorter and in capitals, which tells
    /// a test of equality from one of a prefix.
    pub fn words<E: Evaluator>(self, words: &[String], prober: &mut Prober<E>) -> Vec<Point> {
        let usual = self.at(self.axis.plain(), prober).map(|point| point.class);
        let (mut points, mut varied) = (Vec::new(), 0);
        for word in words {
            let Some(point) = self.at(Some(word.as_str().into()), prober) else { continue };
            let matters = Some(point.class) != usual && varied < WORDS_VARIED;
            points.push(point);
            if matters {
                varied += 1;
                let mut shorter = word.clone();
                shorter.pop();
                let variants =
                    [format!("{word}x"), format!("x{word}"), word.to_uppercase(), shorter];
                points.extend(
                    variants.into_iter().filter_map(|text| self.at(Some(text.into()), prober)),
                );
            }
        }
        points
    }

    /// Each step is bisected by itself, since a policy may treat all fractions alike.
    pub fn scale<E: Evaluator>(
        self,
        scale: &Scale,
        more: &[Number],
        prober: &mut Prober<E>,
    ) -> BTreeMap<Number, Point> {
        let mut points = BTreeMap::new();
        let wanted: Vec<_> = scale.likely.iter().chain(&scale.landmarks).chain(more).collect();
        for step in &scale.steps {
            for number in &wanted {
                for mode in [RoundingMode::Floor, RoundingMode::Ceiling] {
                    self.add(numbers::round(number, step, mode), &mut points, prober);
                }
            }
            self.bisect(step, &mut points, prober);
        }
        points
    }

    fn bisect<E: Evaluator>(
        self,
        step: &Number,
        points: &mut BTreeMap<Number, Point>,
        prober: &mut Prober<E>,
    ) {
        // A limit is mostly at a round number, so an end's neighbour is tried before the middle.
        // Each end says whether its neighbour is still to be tried.
        let ends: Vec<_> =
            points.iter().map(|(at, point)| (at.clone(), point.class, true)).collect();
        let mut open: Vec<_> =
            ends.windows(2).rev().map(|pair| (pair[0].clone(), pair[1].clone())).collect();
        let mut bisections = 0;
        while let Some((low, high)) = open.pop().filter(|_| bisections < BISECTIONS_MAX) {
            if low.1 == high.1 {
                continue;
            }
            let Some(middle) = numbers::between(&low.0, &high.0, step) else { continue };
            let at = match (low.2, high.2) {
                (true, _) => &low.0 + step,
                (_, true) => &high.0 - step,
                _ => middle,
            };
            bisections += 1;
            let Some(class) = self.add(at.clone(), points, prober) else { continue };
            let new = (at, class, !low.2 && !high.2);
            open.extend([(new.clone(), high), (low, new)]);
        }
    }

    fn add<E: Evaluator>(
        self,
        number: Number,
        points: &mut BTreeMap<Number, Point>,
        prober: &mut Prober<E>,
    ) -> Option<Class> {
        if let Some(known) = points.get(&number) {
            return Some(known.class);
        }
        let value = self.axis.value_at(&number, self.base)?;
        let point =
            numbers::survives_as_a_float(&number).then(|| self.at(Some(value), prober))??;
        Some(points.entry(number).or_insert(point).class)
    }

    pub fn at<E: Evaluator>(self, value: Option<Value>, prober: &mut Prober<E>) -> Option<Point> {
        if prober.must_pause() {
            return None;
        }
        let call = Rc::new(self.axis.put(self.base, value, |call| prober.is_valid(call))?);
        let trial: Vec<_> = self.before.iter().chain([&call]).chain(self.after).cloned().collect();
        Some(Point { class: prober.probe(&trial)?.class, call })
    }
}
