//! Encoded text, documents, paths into them, and graphs.

use base64::{Engine, prelude::BASE64_STANDARD};
use rego_engine::{Value, json};

use crate::{
    numbers,
    random::{Random, any, array, key, object, scalar, set},
    text,
};

/// Not always UTF-8.
fn bytes(random: &mut Random) -> Vec<u8> {
    match random.one_in(3) {
        true => random.up_to(6, |random| random.bits() as u8),
        false => text::text(random).as_str().unwrap().into(),
    }
}

pub fn base64(random: &mut Random) -> Value {
    let encoded = BASE64_STANDARD.encode(bytes(random));
    random.damage(&encoded, "=¦-¦\n¦A¦ ")
}

pub fn base64url(random: &mut Random) -> Value {
    let encoded = BASE64_STANDARD.encode(bytes(random)).replace('+', "-").replace('/', "_");
    let encoded = if random.one_in(2) { &encoded } else { encoded.trim_end_matches('=') };
    random.damage(encoded, "=¦+¦A")
}

pub fn hexadecimal(random: &mut Random) -> Value {
    let encoded = hex::encode(bytes(random));
    random.damage(&encoded, "g¦F")
}

pub fn document(random: &mut Random) -> Value {
    let word = |random: &mut Random| match random.between(0, 7) {
        0 => random
            .word(
                "yes¦No¦~¦null¦12¦1.5¦0x1F¦1e3¦1:20¦2001-01-01¦-¦- a¦a:¦a: b¦a #b¦---¦it's¦?¦.inf",
            )
            .into(),
        1 => random.words(40, "lorem ¦ipsum ¦dolor sit ¦amet, ¦consectetur  ¦adipiscing").into(),
        2 => random.words(5, "a¦b c¦\n¦\n¦ ").into(),
        3 => random.words(3, "a¦B¦1¦9¦10¦0¦_").into(),
        _ => text::text(random),
    };
    match random.between(0, 9) {
        0 | 1 => random.up_to(3, document).into(),
        2 | 3 => Value::object(random.up_to(3, |random| (word(random), document(random)))),
        4 => numbers::modest(random),
        5 => any(random),
        _ => word(random),
    }
}

pub fn json_text(random: &mut Random) -> Value {
    if random.one_in(8) {
        let odd = r#"¦ 1 ¦01¦1.¦-¦1E+2¦[1,]¦{"a":1,"a":2}¦"\ud83d\ude00"¦"\ud83d"¦"\/\b"¦"\x"¦nul¦1 2¦{a:1}"#;
        return random.word(odd).into();
    }
    let text = json::to_string(&document(random));
    random.damage(&text, ",¦\"¦ ¦]¦x")
}

pub fn marshal_options(random: &mut Random) -> Value {
    let options = r#"{}¦{"pretty":true}¦{"indent":"  "}¦{"prefix":"> "}¦{"pretty":false,"indent":" "}¦{"indent":""}¦{"width":1}¦{"pretty":1}"#;
    json::parse(random.word(options)).unwrap()
}

pub fn yaml_text(random: &mut Random) -> Value {
    let scalars = r#"a¦a b¦yes¦Off¦n¦true¦~¦null¦12¦-7¦+1¦017¦089¦0x1F¦0o17¦0b11¦1_000¦19.99¦1.50¦.5¦1e3¦1.2.3¦2001-01-01¦1:20¦"1"¦'it''s'¦"\u00e9\n"¦!!str 1¦!!float 1¦!!int x¦!x 1¦[]¦{}¦[1, a]¦{k: v}"#;
    let shapes = "@¦k: @\nl: @¦- @\n- @¦k:\n  - @\n  - l: @¦k: [@, @]¦1: @\non: @¦k: @\nk: @¦k: &x @\nl: *x # c¦b: &b {k: @, l: 1}\nm:\n  <<: *b\n  l: @¦---\nk: @\n---\nl: 1¦k: |\n  @\n  @\n¦k: >-\n  @\n  @\n¦k: @\r\nl: @\r\n¦¦k: [@¦k: @\n l: @¦k: *nowhere¦k: .inf";
    let shape = random.word(shapes);
    let text: String = shape
        .split('@')
        .enumerate()
        .flat_map(|(at, part)| [if at == 0 { "" } else { random.word(scalars) }, part])
        .collect();
    text.into()
}

/// It mostly follows keys that are there.
fn keys_into(random: &mut Random, mut value: &Value) -> Vec<Value> {
    let mut keys = Vec::new();
    while keys.is_empty() || !random.one_in(3) {
        let children: Vec<(Value, &Value)> = match value {
            Value::Array(items) => {
                items.iter().enumerate().map(|(at, item)| (at.into(), item)).collect()
            }
            Value::Object(entries) => {
                entries.iter().map(|(key, value)| (key.clone(), value)).collect()
            }
            Value::Set(members) => members.iter().map(|member| (member.clone(), member)).collect(),
            _ => Vec::new(),
        };
        if children.is_empty() || random.one_in(8) {
            let is_needed = keys.is_empty() || random.one_in(4);
            keys.extend(is_needed.then(|| if random.one_in(4) { "-".into() } else { key(random) }));
            break;
        }
        let child = random.pick(&children);
        keys.push(child.0);
        value = child.1;
    }
    keys
}

fn path_into(random: &mut Random, value: &Value) -> Value {
    let keys = if random.one_in(20) { Vec::new() } else { keys_into(random, value) };
    if random.one_in(3) {
        return keys.into();
    }
    let spelt =
        |key: &Value| key.as_str().map_or_else(|| key.to_string(), |name| name.replace('/', "~1"));
    let path: String = keys.iter().map(|key| format!("/{}", spelt(key))).collect();
    if random.one_in(2) { &path } else { path.trim_start_matches('/') }.into()
}

pub fn object_key_default(random: &mut Random) -> Vec<Value> {
    let object = object(random);
    let key = if random.one_in(2) { key(random) } else { keys_into(random, &object).into() };
    vec![object, key, scalar(random)]
}

pub fn object_and_paths(random: &mut Random) -> Vec<Value> {
    let object = object(random);
    let paths = random.up_to(3, |random| path_into(random, &object));
    vec![object, if random.one_in(2) { paths.into() } else { Value::set(paths) }]
}

pub fn patch(random: &mut Random) -> Vec<Value> {
    let target = random.one_of(&[object, object, array]);
    // See `examples::FAULTS` for a second operation on an array.
    let most = if target.to_string().contains('[') { 1 } else { 3 };
    let operations = random.up_to(most, |random| {
        let op =
            random.word("add¦add¦add¦remove¦remove¦replace¦replace¦move¦copy¦test¦merge").into();
        let [mut path, from] = [(); 2].map(|()| path_into(random, &target));
        // OPA crashes if the whole document is removed.
        if op == "remove".into() && (path == "".into() || path == Vec::new().into()) {
            path = "a".into();
        }
        let fields = [("op", op), ("path", path), ("from", from), ("value", any(random))];
        Value::object(fields.into_iter().filter(|_| !random.one_in(30)))
    });
    vec![target, operations.into()]
}

fn part_of(random: &mut Random, whole: &Value) -> Value {
    match whole {
        _ if random.one_in(8) => any(random),
        Value::Array(items) if random.one_in(4) => {
            Value::set(items.iter().filter(|_| random.one_in(2)))
        }
        Value::Array(items) => Value::array(items.iter().filter(|_| !random.one_in(3))),
        Value::Set(members) => Value::set(members.iter().filter(|_| random.one_in(2))),
        Value::Object(entries) => {
            let kept: Vec<_> = entries.iter().filter(|_| random.one_in(2)).collect();
            Value::object(kept.into_iter().map(|(key, value)| (key, part_of(random, value))))
        }
        _ => whole.clone(),
    }
}

pub fn whole_and_part(random: &mut Random) -> Vec<Value> {
    let whole = random.one_of(&[object, object, array, set]);
    let part = part_of(random, &whole);
    vec![whole, part]
}

pub fn nodes(random: &mut Random) -> Value {
    random.collection(|random| random.word("a¦b¦c¦d¦e").into())
}

pub fn graph(random: &mut Random) -> Value {
    let edges = |random: &mut Random| if random.one_in(8) { Value::Null } else { nodes(random) };
    Value::object(random.up_to(6, |random| (random.word("a¦b¦c¦d¦e"), edges(random))))
}
