//! Counts the earlier calls that match. The host narrows them by what must be equal, and each that
//! it lists is then tested here, where a value of the wrong type is in doubt.

use lockgate_policy::{EarlierCall, EarlierCalls, HistoryQuery};
use serde_json::Value;

use super::{Earlier, Search};
use crate::{
    Case,
    case::{parse, quoted},
    inquiry::Inquiry,
    literal::Literal,
    logic::{Always, Match, Maybe, Never, all, sure},
    spelling,
    tools::Tools,
    value::{CheckKind, Misshapen, Tests, WHOLE, follow},
};

/// Each answer is kept as evidence, so more than a few calls are listed only if those settle nothing.
const LIMITS: [u32; 2] = [10, 1_000];

/// How many calls match: the two differ by those that are in doubt.
#[derive(Clone, Copy, Default)]
struct Tally {
    least: u32,
    most: u32,
}

impl Earlier {
    pub fn evaluate(&self, inquiry: Inquiry<'_, '_, '_>) -> Match {
        let mut own = Vec::new();
        for same in &self.same {
            let path = &same.own_path;
            let value = inquiry.case.arguments().and_then(|all| follow(all, path).ok()?);
            match value.filter(|value| !value.is_null()) {
                Some(value) => own.push(value),
                None => {
                    let finding =
                        || format!("the call has no `{path}` to compare with earlier calls");
                    return inquiry.found(Maybe, finding);
                }
            }
        }
        // What is found in other calls' values is no finding about this one.
        let before = inquiry.case.findings.borrow().len();
        let (answer, tally) = self.count_calls(&own, inquiry.case);
        inquiry.case.findings.borrow_mut().truncate(before);
        inquiry.found(answer, || self.finding(answer, tally, &own))
    }

    /// `own` has this call's value for each of `same`.
    fn count_calls(&self, own: &[&Value], case: &Case<'_, '_>) -> (Match, Tally) {
        let mut total = Tally::default();
        for (index, search) in self.searches.iter().enumerate() {
            let is_last = index + 1 == self.searches.len();
            let so_far = total;
            let limits = if self.tests_calls() { &LIMITS[..] } else { &[0] };
            for limit in limits {
                let query = self.query(search, own, *limit);
                let answer =
                    serde_json::to_string(&query).map(|json| case.context.history_json(&json));
                let Some(found) = answer.ok().and_then(|json| parse(&json)) else {
                    return (Maybe, total);
                };
                let tally = self.tally(search, &found, own, case);
                total.least = so_far.least.saturating_add(tally.least);
                total.most = so_far.most.saturating_add(tally.most);
                match self.count_passes(total.least, if is_last { total.most } else { u32::MAX }) {
                    Maybe if found.count > u64::from(*limit) => {}
                    Maybe => break,
                    settled => return (settled, total),
                }
            }
        }
        (Maybe, total)
    }

    /// Otherwise the host's count is the answer.
    fn tests_calls(&self) -> bool {
        !self.same.is_empty()
            || self.arguments.is_some()
            || self.result.is_some()
            || matches!(self.tools, Some(Tools::Passing(_)))
    }

    fn query(&self, search: &Search, own: &[&Value], limit: u32) -> HistoryQuery {
        let mut query = HistoryQuery {
            tools: self.tools.as_ref().and_then(Tools::patterns).unwrap_or_default(),
            outcomes: search.outcomes.clone(),
            within_seconds: self.within_seconds,
            limit: Some(limit),
            with_results: Some(search.reads_results),
            ..HistoryQuery::default()
        };
        query.arguments.extend(self.arguments.iter().flat_map(equalities));
        query.result.extend(self.result.iter().flat_map(equalities));
        for (same, value) in self.same.iter().zip(own) {
            let side = if same.is_in_result { &mut query.result } else { &mut query.arguments };
            if Literal::of(value).is_some() {
                side.insert(same.earlier_path.clone(), (*value).clone());
            }
        }
        query.arguments.remove(WHOLE);
        query.result.retain(|path, _| search.reads_results && path != WHOLE);
        // A result with no fields is in doubt, so the host must not leave it out.
        query.or_without_fields = !query.result.is_empty();
        query
    }

    fn tally(
        &self,
        search: &Search,
        found: &EarlierCalls,
        own: &[&Value],
        case: &Case<'_, '_>,
    ) -> Tally {
        let count = u32::try_from(found.count).unwrap_or(u32::MAX);
        let mut tally = Tally { least: if self.tests_calls() { 0 } else { count }, most: count };
        for call in found.calls.iter().filter(|_| self.tests_calls()) {
            match self.evaluate_call(call, own, case) {
                Always => tally.least += 1,
                Maybe => {}
                Never => tally.most = tally.most.saturating_sub(1),
            }
        }
        Tally { least: if search.is_sure { tally.least } else { 0 }, ..tally }
    }

    fn evaluate_call(&self, call: &EarlierCall, own: &[&Value], case: &Case<'_, '_>) -> Match {
        let side = |is_result| if is_result { call.result.as_ref() } else { Some(&call.arguments) };
        let tool = self.tools.iter().map(|tools| sure(tools.include(&call.tool)));
        let same = self.same.iter().zip(own).map(|(same, own)| {
            match side(same.is_in_result).map(|root| follow(root, &same.earlier_path)) {
                Some(Ok(earlier)) => earlier.map_or(Never, |earlier| are_same(earlier, own)),
                Some(Err(Misshapen)) | None => Maybe,
            }
        });
        let tests = [(&self.arguments, false), (&self.result, true)];
        let tests = tests.into_iter().filter_map(|(tests, is_result)| {
            let tests = tests.as_ref()?;
            Some(
                side(is_result).map_or(Maybe, |root| Inquiry::new(case, Always).tests(tests, root)),
            )
        });
        all(tool.chain(same).chain(tests))
    }

    fn finding(&self, answer: Match, tally: Tally, own: &[&Value]) -> String {
        let mut calls = String::new();
        if let Some(names) = self.tools.as_ref().and_then(Tools::patterns) {
            calls += &format!(" of `{}`", names.join("` or `"));
        }
        if let Some(value) = own.first().and_then(|value| spelling::plain_text(value)) {
            calls += &format!(" for {}", quoted(&value));
        }
        match (answer, tally.least) {
            (Maybe, _) => format!(
                "an earlier call{calls} is in doubt: it failed, has no result yet, or cannot be compared"
            ),
            (_, 0) if tally.most == 0 => format!("no earlier call{calls} matches"),
            (_, 0 | 1) => format!("the run has an earlier call{calls}"),
            (_, count) => format!("the run has {count} earlier calls{calls}"),
        }
    }
}

/// The paths whose tests need one particular value.
fn equalities(tests: &Tests) -> impl Iterator<Item = (String, Value)> {
    tests.0.iter().filter_map(|(path, test)| {
        test.checks.iter().find_map(|check| match &check.kind {
            CheckKind::OneOf(literals) if literals.len() == 1 && literals[0] != Literal::Null => {
                Some((path.clone(), literals[0].to_json()))
            }
            _ => None,
        })
    })
}

/// As for a counter's `by`, `17` and `"17"` are one value.
fn are_same(earlier: &Value, own: &Value) -> Match {
    let text = spelling::plain_text(own);
    if earlier == own || (text.is_some() && text == spelling::plain_text(earlier)) {
        return Always;
    }
    Literal::of(own).map_or(Maybe, |own| own.equals(earlier))
}
