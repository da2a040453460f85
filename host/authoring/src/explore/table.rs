//! Where each verdict begins and ends, for one tool.

use std::{collections::BTreeSet, rc::Rc};

use lockgate_gate::json::canonical;
use serde::Serialize;
use serde_json::Value;

use super::{
    Call, Evaluator,
    axis::{self, Axis, Kind, Step, Variable},
    prober::{Class, Prober},
    rows::{self, Region},
    search::ToolSearch,
    sequences::Limit,
    sweep::{Point, Sweep},
};

const TABLES_FOR_AN_AXIS_MAX: usize = 8;
const BASES_TABULATED_MAX: usize = 40;
const LIMITS_SHOWN_MAX: usize = 4;

#[derive(Debug, Serialize)]
pub struct ToolTables {
    pub tool: String,
    pub tables: Vec<Table>,
}

/// The answers along one axis.
#[derive(Debug, Serialize)]
pub struct Table {
    /// How the rest of the call differs from the tool's plainest one.
    pub given: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// Such as `200 < amount ≤ 500`.
    pub when: String,
    pub verdict: String,
    pub code: String,
}

pub fn tabulate<E: Evaluator>(
    search: &ToolSearch<'_>,
    limits: &[Limit],
    prober: &mut Prober<E>,
) -> ToolTables {
    let (target, mut found) = (search.target, Vec::<(Vec<String>, Vec<Region>)>::new());
    // The bases with the fewest conditions come first, so that a table has none that it does not need.
    let mut bases: Vec<_> = search.classes.values().chain(&search.bases).collect();
    bases.sort_by_cached_key(|base| differences(base, &target.plain).len());
    let mut varies_in_a_week = false;
    for (index, learned) in &search.sensitive {
        let (axis, first) = (&target.axes[*index], found.len());
        let is_scale = matches!(axis.kind, Kind::Scale(_));
        if axis.variable == Variable::Time && !is_scale && varies_in_a_week {
            continue;
        }
        let mut tried = Vec::new();
        for base in &bases {
            let given = given(base, &target.plain, axis);
            if tried.contains(&given) || tried.len() == BASES_TABULATED_MAX {
                continue;
            }
            tried.push(given.clone());
            let regions = regions(search, Sweep::alone(base, axis), learned, prober);
            // A sweep that was cut short has gaps.
            if prober.must_pause() || found.len() - first == TABLES_FOR_AN_AXIS_MAX {
                break;
            }
            let earlier = || found[first..].iter().map(|(_, regions)| regions);
            let is_split_alike = |other: &Vec<Region>| {
                other.iter().map(|one| &one.when).eq(regions.iter().map(|one| &one.when))
            };
            let shown: BTreeSet<_> = earlier().flatten().map(|region| region.class).collect();
            let is_news = is_scale || regions.iter().any(|region| !shown.contains(&region.class));
            if regions.len() > 1 && is_news && !earlier().any(is_split_alike) {
                found.push((given, regions));
            }
        }
        varies_in_a_week |= axis.variable == Variable::Time && found.len() > first;
    }

    let shown: BTreeSet<_> = found.iter().flat_map(|(_, all)| all).map(|one| one.class).collect();
    let example = |(class, call): (&Class, &Rc<Call>)| {
        let when = match differences(call, &target.plain) {
            _ if search.classes.len() == 1 => "every call tried".into(),
            none if none.is_empty() => {
                format!("as in {}", rows::shortened(&canonical(&call.arguments)))
            }
            some => some.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(" and "),
        };
        Region { when, class: *class }
    };
    let others = search.classes.iter().filter(|(class, _)| !shown.contains(class));
    found.push((Vec::new(), others.map(example).collect()));
    let is_own = |Limit { repeated, call, .. }: &&Limit| {
        target.takes(call) && (repeated == call || repeated.tool != call.tool)
    };
    let own = limits.iter().filter(is_own);
    found.push((Vec::new(), own.take(LIMITS_SHOWN_MAX).map(limit_region).collect()));

    let row = |Region { when, class }| {
        let answer = prober.answer_of(class);
        Row { when, verdict: answer.verdict.clone(), code: answer.code.clone() }
    };
    let tables = found.into_iter().filter(|(_, regions)| !regions.is_empty());
    let tables = tables
        .map(|(given, regions)| Table { given, rows: regions.into_iter().map(row).collect() });
    ToolTables { tool: target.plain.tool.clone(), tables: tables.collect() }
}

fn regions<E: Evaluator>(
    search: &ToolSearch<'_>,
    sweep: Sweep<'_>,
    learned: &[Value],
    prober: &mut Prober<E>,
) -> Vec<Region> {
    let axis = sweep.axis;
    let valued = |points: Vec<Point>| -> Vec<_> {
        points.into_iter().map(|point| (axis.get(&point.call), point.class)).collect()
    };
    match &axis.kind {
        Kind::Choice(_) => rows::of_choices(axis, &valued(sweep.likely(prober))),
        Kind::Text { likely, .. } => {
            let mut words: Vec<_> =
                learned.iter().filter_map(Value::as_str).map(String::from).collect();
            words.sort_by_key(String::len);
            let mut points =
                sweep.words(&[&likely[..1.min(likely.len())], &words, likely].concat(), prober);
            if matches!(axis.variable, Variable::Attribute(_)) {
                points.extend(sweep.at(None, prober));
            }
            rows::of_words(axis, &valued(points))
        }
        Kind::Scale(scale) => {
            let mut more = search.points_on(scale, 0).unwrap_or_default();
            more.extend(learned.iter().filter_map(|value| scale.point_of(value)));
            let points = sweep.scale(scale, &more, prober).into_iter();
            rows::of_scale(&axis.name, scale, points.map(|(at, point)| (at, point.class)).collect())
        }
    }
}

fn limit_region(Limit { repeated, count, call, class, needs_approvals }: &Limit) -> Region {
    let shown = |call: &Call| rows::shortened(&canonical(&call.arguments));
    let approved = if *needs_approvals { " approved" } else { "" };
    let earlier = match repeated == call {
        true => format!("{count}{approved} of the same"),
        false => format!("{count}{approved} of {} {}", repeated.tool, shown(repeated)),
    };
    Region { when: format!("{} after {earlier}", shown(call)), class: *class }
}

/// How `base` differs from the plain call, other than on this axis.
fn given(base: &Call, plain: &Call, axis: &Axis) -> Vec<String> {
    let own = axis.name.trim_start_matches("length of ");
    let is_length = own != axis.name;
    let is_own = |name: &str| {
        name == own
            || (!is_length && name.strip_prefix(own).is_some_and(|rest| rest.starts_with('.')))
    };
    let others = differences(base, plain).into_iter().filter(|(name, _)| !is_own(name));
    others.map(|(_, text)| text).collect()
}

/// Lists the differences, each with the name of what differs.
fn differences(call: &Call, plain: &Call) -> Vec<(String, String)> {
    let mut found = Vec::new();
    argument_differences(&call.arguments, &plain.arguments, &[], &mut found);
    for (name, text) in &call.run.attributes {
        let name = format!("attributes.{name}");
        found.push((name.clone(), format!("{name} is {}", rows::shown(&text.as_str().into()))));
    }
    found.extend(
        call.now_ms.map(|ms| ("time".into(), format!("time is {}", rows::time(ms / 1000)))),
    );
    let run = &call.run;
    for (name, is_on) in
        [("autonomous", run.autonomous), ("confined", run.confined), ("read_only", run.read_only)]
    {
        found.extend(is_on.then(|| (name.into(), format!("{name} is true"))));
    }
    found
}

fn argument_differences(
    value: &Value,
    plain: &Value,
    steps: &[Step],
    found: &mut Vec<(String, String)>,
) {
    let (name, below) = (axis::dotted(steps), |step| [steps, &[step]].concat());
    match value {
        _ if value == plain => {}
        Value::Object(members) if !members.is_empty() => {
            for (key, member) in members {
                argument_differences(member, &plain[key], &below(Step::Key(key.clone())), found);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            if items.len() > 1 {
                found.push((name.clone(), format!("length of {name} is {}", items.len())));
            }
            argument_differences(&items[0], &plain[0], &below(Step::Index(0)), found);
        }
        _ => found.push((name.clone(), format!("{name} is {}", rows::shown(value)))),
    }
}
