//! What the built-in functions take and give, as far as that can show a mistake.

use lockgate_policy::description::Type;
use rego_engine::{
    Value,
    ast::Term,
    builtins::{self, Lookup},
};

use super::{
    Analyzer,
    conditions::Conditions,
    domain::Operator,
    omissions::is_arithmetic,
    path::Path,
    reads::Demand,
    shape::{Case, GAP, Origin, Shape},
    tool_names::is_tool,
};
use crate::{environment::Probe, wording::a_type};

const NUMBER: &[Type] = &[Type::Number];
const STRING: &[Type] = &[Type::String];
const ARRAY: &[Type] = &[Type::Array];
const OBJECT: &[Type] = &[Type::Object];
const ANY: &[Type] = &[];
const WEEKDAYS: &[&str] =
    &["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

impl Analyzer<'_> {
    pub(super) fn builtin(&mut self, name: &str, arguments: &[Term], line: u32) -> Shape {
        match (name, arguments) {
            ("print", _) => {
                for argument in arguments {
                    self.aside(|this| this.value(argument));
                }
                return Shape::constant(true);
            }
            ("object.get", [object, key, default]) => return self.get(object, key, default, line),
            _ => {}
        }
        let shapes = if is_arithmetic(name) {
            self.operands(arguments, line)
        } else {
            self.values(arguments)
        };
        match (name, &shapes[..]) {
            ("count", [counted, ..]) => self.check_collection(counted, line),
            ("and" | "minus" | "equal" | "neq", [left, right]) => {
                self.check_gathered(left, right, line)
            }
            _ => {}
        }
        if let Some(holds) = self.predicate(name, &shapes, line) {
            let case =
                |value, when| Case { shape: Shape::constant(value), when, at: self.at(line) };
            return Shape::Cases([case(true, holds), case(false, Conditions::unknown())].into());
        }
        self.lose_track();
        if let Some(reply) = self.question(name, &shapes, line) {
            return reply;
        }
        let (parameters, result) = signature(name);
        for (shape, types) in shapes.iter().zip(parameters).filter(|(_, types)| !types.is_empty()) {
            self.demand(shape, types, line);
        }
        self.frame.picks_members |=
            result.is_none() && shapes.iter().any(|shape| matches!(shape, Shape::Member(..)));
        if name != "sprintf" {
            shapes.iter().for_each(|shape| self.note_constants(shape));
        }
        if name.starts_with("time.") {
            shapes.iter().for_each(|shape| self.note_zone(shape, line));
            let times = shapes.iter().take(if name == "time.diff" { 2 } else { 1 });
            times.for_each(|time| self.check_unit(name, time, line));
        }
        if let Some(constant) = fold(name, &shapes) {
            return constant;
        }
        match (name, &shapes[..]) {
            ("lockgate.total", [scope, key]) if !self.is_mocked => {
                let case = |shape: &Shape| Case {
                    shape: shape.clone(),
                    when: Conditions::always(),
                    at: self.at(line),
                };
                self.found.totals.push((case(scope), case(key)));
                Shape::Number
            }
            ("lockgate.match_paths", [_]) => {
                self.read(&Path::of(&["facts", "paths"]), Demand::default(), line);
                Shape::Collection(
                    (Shape::Number, Shape::Word(&["never", "maybe", "always"])).into(),
                )
            }
            ("lower", [tool]) if is_tool(tool) => Shape::LoweredTool,
            ("lower" | "upper", [_]) => Shape::Cased { is_upper: name == "upper" },
            ("object.keys", [Shape::Input(path)]) => {
                self.frame.tested.note_alone(path);
                Shape::Unknown
            }
            ("sprintf", [format, values]) => formatted(format, values),
            ("concat", [separator, parts]) if let Some(parts) = parts.items() => {
                let parts = parts.into_iter().flat_map(|part| [separator.clone(), part]);
                Shape::text(&parts.skip(1).collect::<Vec<_>>())
            }
            ("minus", [left, right])
                if [left, right].iter().any(|shape| shape.kind() == Some(Type::Number)) =>
            {
                Shape::Number
            }
            ("or" | "array.concat", [left, right]) => {
                Shape::any_of([left.clone(), right.clone()], self.at(line))
            }
            (_, [Shape::Input(path)]) if name.starts_with("is_") || name == "type_name" => {
                self.note_type_test(name, path);
                Shape::Unknown
            }
            // One argument more takes the result.
            _ => result.filter(|_| shapes.len() == parameters.len()).unwrap_or(Shape::Unknown),
        }
    }

    /// When a function that answers true or false answers true, if that is understood.
    fn predicate(&mut self, name: &str, shapes: &[Shape], line: u32) -> Option<Conditions> {
        match (name, shapes) {
            (_, [left, right]) if let Some(operator) = Operator::named(name) => {
                Some(self.compare(operator, left, right, line))
            }
            ("internal.member_2", [item, collection]) => {
                if let Some(kind @ (Type::String | Type::Number)) = collection.kind()
                    && !matches!(collection, Shape::Input(_))
                {
                    let advice = match kind {
                        Type::String => "write a set such as {\"a\"}, or use `contains`",
                        _ => "write a set such as {1}, or use `==`",
                    };
                    self.evident_problem(
                        line,
                        format!("nothing is `in` {}; {advice}", a_type(kind)),
                    );
                }
                let ((_, members), when) =
                    self.supposing(&Conditions::always(), |this| this.each(collection, line));
                let holds = self.membership(item, &members, false, line);
                Some(if collection.value().is_some() { holds } else { holds.and_or_never(&when) })
            }
            _ => self.tool_test(name, shapes, line),
        }
    }

    fn get(&mut self, object: &Term, key: &Term, default: &Term, line: u32) -> Shape {
        let (object, key, default) = (self.term(object), self.value(key), self.value(default));
        self.lose_track();
        let is_path = !matches!(key.kind(), None | Some(Type::String | Type::Number))
            || matches!(key, Shape::Unknown);
        let keys = key.items().or((!is_path).then(|| vec![key]));
        let Some(keys) = keys else {
            self.whole(object);
            return Shape::Unknown;
        };
        let (found, when) = self.supposing(&Conditions::unknown(), |this| {
            keys.iter().try_fold(object, |shape, key| this.lookup(&shape, key, line)).ok()
        });
        let at = self.at(line);
        let default = default.exported(Origin::Rule);
        match found {
            Some(shape @ Shape::Known(..)) => shape,
            // With other data it would be another value.
            None => default.exported(Origin::Data),
            Some(shape) => {
                if let Shape::Input(path) = &shape {
                    self.found.optional.insert(path.anonymous());
                    self.frame.tested.note_alone(path);
                }
                let default = Case { shape: default, when: Conditions::unknown(), at };
                let either = Shape::Cases([Case { shape, when, at }, default].into());
                self.note_alternatives(&either);
                either
            }
        }
    }

    fn check_unit(&mut self, function: &str, time: &Shape, line: u32) {
        let first = time.items().and_then(|items| items.into_iter().next());
        if let Shape::Input(path) = first.as_ref().unwrap_or(time)
            && path.is(&["context", "now_ms"])
        {
            let problem = format!("`{function}` takes nanoseconds, and `{path}` is milliseconds");
            self.problem(line, format!("{problem}; write `time.now_ns()`"));
        }
    }

    fn note_zone(&mut self, time: &Shape, line: u32) {
        let Some(zone) = time.items().and_then(|items| items.into_iter().nth(1)) else { return };
        let case = Case { shape: zone, when: Conditions::always(), at: self.at(line) };
        for leaf in case.leaves() {
            let zones = leaf.shape.constants().map_or(&[][..], |(values, _)| values).iter();
            let zones =
                zones.filter_map(Value::as_str).filter(|zone| !matches!(*zone, "" | "Local"));
            self.found.zones.extend(zones.map(|zone| (zone.into(), case.at)));
        }
    }

    fn note_type_test(&mut self, name: &str, path: &Path) {
        let all = [Type::Boolean, Type::Number, Type::String, Type::Array, Type::Object];
        let names = ["is_boolean", "is_number", "is_string", "is_array", "is_object"];
        let tested =
            all.into_iter().zip(names).filter(|(_, own)| name == *own || name == "type_name");
        let path = path.anonymous();
        self.frame.tested.note_alone(&path);
        for (kind, _) in tested {
            let is_other = |(own, other): &(Path, Type)| *own == path && *other != kind;
            if self.frame.is_supposed
                || self.frame.has_else
                || self.found.type_tests.iter().any(is_other)
            {
                self.found.polymorphic.insert(path.clone());
            }
            self.found.type_tests.insert((path.clone(), kind));
            self.frame.types.extend((name != "type_name").then(|| (path.clone(), kind)));
        }
        self.frame.type_tests.push(path);
    }
}

/// The types that an argument of the call could have in each position, and the result.
fn signature(name: &str) -> (&'static [&'static [Type]], Option<Shape>) {
    let (number, text) = (Some(Shape::Number), Some(Shape::Text(GAP.into())));
    match name {
        "plus" | "mul" | "div" | "rem" => (&[NUMBER, NUMBER], number),
        "minus" => (&[NUMBER, NUMBER], None),
        "abs" | "round" | "ceil" | "floor" => (&[NUMBER], number),
        "count" => (&[&[Type::String, Type::Array, Type::Object]], number),
        "sum" | "product" => (&[ARRAY], number),
        "max" | "min" | "sort" => (&[ARRAY], None),
        "to_number" => (&[ANY], number),
        "time.now_ns" => (&[], number),
        "time.parse_rfc3339_ns" | "time.parse_duration_ns" => (&[STRING], number),
        "time.clock" | "time.date" => (&[ANY], Some(Shape::Array(vec![Shape::Number; 3].into()))),
        "time.weekday" => (&[ANY], Some(Shape::Word(WEEKDAYS))),
        "lower" | "upper" | "trim_space" => (&[STRING], text),
        "trim" | "trim_left" | "trim_right" | "trim_prefix" | "trim_suffix" => {
            (&[STRING, STRING], text)
        }
        "replace" | "regex.replace" => (&[STRING, STRING, STRING], text),
        "substring" => (&[STRING, NUMBER, NUMBER], text),
        "format_int" => (&[NUMBER, NUMBER], text),
        "indexof" => (&[STRING, STRING], number),
        "concat" => (&[STRING, ARRAY], text),
        "startswith" | "endswith" | "contains" | "split" | "regex.match" | "net.cidr_contains" => {
            (&[STRING, STRING], None)
        }
        "glob.match" => (&[STRING, ANY, STRING], None),
        "object.keys" => (&[OBJECT], None),
        _ => (&[], None),
    }
}

/// The value of a call whose arguments are all constants.
fn fold(name: &str, shapes: &[Shape]) -> Option<Shape> {
    let Lookup::Found(builtin) = builtins::lookup(name) else { return None };
    let values: Vec<_> =
        shapes.iter().map(|shape| shape.value().cloned()).collect::<Option<_>>()?;
    let origins = shapes.iter().filter_map(|shape| Some(shape.constants()?.1));
    let mut probe = Probe::default();
    let value =
        (values.len() == builtin.arity).then(|| (builtin.call)(&values, &mut probe))?.ok()??;
    (!probe.was_asked).then(|| Shape::Known(value, origins.fold(Origin::Rule, Origin::max)))
}

fn formatted(format: &Shape, values: &Shape) -> Shape {
    let (Some(format), Some(values)) = (format.as_str(), values.items()) else {
        return Shape::Text(GAP.into());
    };
    let (mut values, mut rest, mut parts) = (values.into_iter(), format, Vec::new());
    while let Some((before, verb)) = rest.split_once('%') {
        let end = verb.find(|letter: char| letter.is_ascii_alphabetic() || letter == '%');
        let (verb, after) = verb.split_at(end.map_or(verb.len(), |end| end + 1));
        let part = match verb {
            "%" => Some(Shape::constant("%")),
            _ if verb.contains(['[', '*']) => return Shape::Text(GAP.into()),
            _ => values.next().filter(|_| matches!(verb, "s" | "v")),
        };
        parts.extend([Shape::constant(before), part.unwrap_or(Shape::Unknown)]);
        rest = after;
    }
    parts.push(Shape::constant(rest));
    Shape::text(&parts)
}
