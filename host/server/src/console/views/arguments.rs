//! A call's arguments, laid out for a person. They are text, because a browser would round a large number.

use std::time::{Duration, Instant};

use lockgate_api::{Argument, ChangedLine, LineChange, TextEdit};
use serde_json::{Map, Value};
use similar::{ChangeTag, TextDiff};

/// What the common tools call the two sides of an edit.
const SIDES: [[&str; 2]; 4] = [
    ["old_string", "new_string"],
    ["old_str", "new_str"],
    ["oldText", "newText"],
    ["old_text", "new_text"],
];
/// After this, the lines shown are still right, but may be more than the fewest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
/// Past any of these three, edits are shown only as arguments.
const EDIT_BYTES_MAX: usize = 256 << 10;
const EDIT_LINES_MAX: usize = 5_000;
const EDITS_MAX: usize = 100;
/// Indenting can make JSON sixty times as long.
const INDENTED_BYTES_MAX: usize = 32 << 10;
/// Past either of these, all the arguments are one text, named `*`.
const NAMES_MAX: usize = 100;
const NAME_BYTES_MAX: usize = 200;

/// The keys of an edit in this object, and their texts.
fn edit_in(object: &Map<String, Value>) -> Option<([&'static str; 2], [&str; 2])> {
    let text = |key: &str| object.get(key)?.as_str();
    SIDES.into_iter().find_map(|[old, new]| Some(([old, new], [text(old)?, text(new)?])))
}

pub(super) fn lay_out(arguments: &Value, text: &str) -> (Vec<Argument>, Vec<TextEdit>) {
    let has_plain_names = |object: &&Map<_, _>| {
        object.len() <= NAMES_MAX && object.keys().all(|name: &String| name.len() <= NAME_BYTES_MAX)
    };
    let Some(object) = arguments.as_object().filter(has_plain_names) else {
        return (
            vec![Argument {
                name: "*".into(),
                text: text.into(),
                is_string: false,
                is_in_edits: false,
            }],
            Vec::new(),
        );
    };
    let own = edit_in(object);
    let items = object.get("edits").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let listed = items.iter().filter_map(|item| edit_in(item.as_object()?));
    let mut edits: Vec<_> = own.into_iter().chain(listed).map(|(_, sides)| sides).collect();
    let lines: usize = edits.iter().flatten().map(|side| side.matches(['\n', '\r']).count()).sum();
    if text.len() > EDIT_BYTES_MAX || edits.len() > EDITS_MAX || lines > EDIT_LINES_MAX {
        edits.clear();
    }
    let is_only_an_edit = |item: &Value| {
        item.as_object().is_some_and(|item| item.len() == 2 && edit_in(item).is_some())
    };
    let is_in_edits = |name: &str| match name {
        _ if edits.is_empty() => false,
        "edits" => !items.is_empty() && items.iter().all(is_only_an_edit),
        _ => own.is_some_and(|(keys, _)| keys.contains(&name)),
    };
    let argument = |(name, value): (&String, &Value)| Argument {
        name: name.clone(),
        text: match value {
            Value::String(own) => own.clone(),
            _ if text.len() > INDENTED_BYTES_MAX => value.to_string(),
            _ => format!("{value:#}"),
        },
        is_string: value.is_string(),
        is_in_edits: is_in_edits(name),
    };
    let deadline = Instant::now() + DIFF_TIMEOUT;
    (
        object.iter().map(argument).collect(),
        edits.iter().map(|[old, new]| edit(old, new, deadline)).collect(),
    )
}

fn edit(old: &str, new: &str, deadline: Instant) -> TextEdit {
    let diff = TextDiff::configure().deadline(deadline).diff_lines(old, new);
    let lines = diff.iter_all_changes().map(|line| ChangedLine {
        change: match line.tag() {
            ChangeTag::Equal => LineChange::Kept,
            ChangeTag::Delete => LineChange::Removed,
            ChangeTag::Insert => LineChange::Added,
        },
        text: line.value().into(),
    });
    TextEdit { lines: lines.collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Argument, LineChange::*, TextEdit};

    fn lay_out(arguments: &serde_json::Value) -> (Vec<Argument>, Vec<TextEdit>) {
        super::lay_out(arguments, &arguments.to_string())
    }

    #[test]
    fn large_arguments_stay_whole_and_do_not_grow() {
        let deep = (0..60).fold(json!(vec![0; 20_000]), |inner, _| json!([inner]));
        assert_eq!(lay_out(&json!({"a": deep})).0[0].text, deep.to_string());
        let wide: serde_json::Value = (0..101).map(|number| (number.to_string(), number)).collect();
        let (fields, _) = lay_out(&wide);
        assert_eq!((fields.len(), &fields[0].text), (1, &wide.to_string()));
    }

    #[test]
    fn an_argument_is_left_to_the_diff_only_if_the_diff_shows_all_of_it() {
        let edit = json!({"oldText": "a", "newText": "b"});
        for (arguments, in_edits, edits) in [
            (
                json!({"old_string": "a", "new_string": "b", "replace_all": true}),
                "new_string old_string",
                1,
            ),
            (json!({"old_string": "a", "new_string": 5}), "", 0),
            (json!({"edits": [edit, edit]}), "edits", 2),
            (json!({"edits": [edit, {"oldText": "a", "newText": "b", "run": "x"}]}), "", 2),
            (json!({"edits": [edit, "x"]}), "", 1),
            (json!({"edits": "x", "old_str": "a", "new_str": "b"}), "new_str old_str", 1),
            (json!({"old_string": "\n".repeat(5_001), "new_string": ""}), "", 0),
        ] {
            let (fields, found) = lay_out(&arguments);
            let mut names: Vec<_> =
                fields.iter().filter(|field| field.is_in_edits).map(|field| &*field.name).collect();
            names.sort_unstable();
            assert_eq!(
                (names.join(" ").as_str(), found.len()),
                (in_edits, edits),
                "{arguments:.200}"
            );
        }
    }

    #[test]
    fn an_edit_keeps_every_line_of_both_sides() {
        let (_, edits) = lay_out(&json!({"old_string": "a\nb\r\nc", "new_string": "a\nb\nc"}));
        let lines: Vec<_> =
            edits[0].lines.iter().map(|line| (line.change, line.text.as_str())).collect();
        assert_eq!(lines, [(Kept, "a\n"), (Removed, "b\r\n"), (Added, "b\n"), (Kept, "c")]);
    }
}
