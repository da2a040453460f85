//! JSON Schemas, and documents to hold against them.

use rego_engine::{Value, json};

use crate::random::{Random, any, object};

/// `@` is a schema. OPA visits properties in no fixed order, so only one of them has a schema.
const KEYWORDS: &str = r##""type":"object"¦"type":"integer"¦"type":["string","null"]¦"type":"number"¦"enum":[1,"a",null]¦"const":2.50¦"minimum":1¦"maximum":1.5¦"exclusiveMinimum":0¦"exclusiveMaximum":2¦"multipleOf":0.5¦"multipleOf":2¦"minLength":1¦"maxLength":1¦"pattern":"^[ab]"¦"items":@¦"items":@¦"items":[@,@]¦"items":[@],"additionalItems":@¦"minItems":2¦"maxItems":2¦"uniqueItems":true¦"contains":@¦"required":["a","b"]¦"minProperties":2¦"maxProperties":1¦"properties":{"a":@}¦"properties":{"b":@}¦"properties":{"a":{},"b":{},"0":{},"a/b":{},"2":{},"3":{}},"additionalProperties":@¦"patternProperties":{"^c":@}¦"propertyNames":{"not":{"const":"a"}}¦"dependencies":{"a":["b"]}¦"dependencies":{"b":@}¦"allOf":[@,@]¦"anyOf":[@,@]¦"oneOf":[@,@]¦"not":@¦"if":@,"then":@,"else":@¦"$ref":"#/$defs/whole""##;
const MISTAKES: &str = r##""type":"text"¦"type":1¦"type":["null","null"]¦"properties":1¦"properties":{"a":1}¦"items":[1]¦"required":"a"¦"required":[1]¦"required":["a","a"]¦"enum":1¦"enum":[1,1]¦"minimum":"1"¦"exclusiveMinimum":true¦"exclusiveMaximum":"1"¦"multipleOf":0¦"minLength":-1¦"maxItems":1.5¦"minLength":2,"maxLength":1¦"pattern":"("¦"format":1¦"uniqueItems":1¦"anyOf":{}¦"not":1¦"additionalProperties":1¦"patternProperties":{"(":{}}¦"dependencies":{"a":1}¦"definitions":{"a":1}¦"title":1¦"$ref":"#/nope""##;
const FORMATS: &str = "date¦time¦date-time¦hostname¦email¦ipv4¦ipv6¦uri¦uri-reference¦uri-template¦uuid¦regex¦json-pointer¦relative-json-pointer¦other";
const SAMPLES: &str = "2024-02-29¦12:30:00¦2024-02-29T12:30:00+01:00¦a-1.example.com¦a.b@example.com¦10.0.0.1¦2001:db8::1¦https://example.com/a¦../a?b¦/a/{b}¦c2fc67c2-47f2-11ee-B67a-9f3619c7493f¦[a-z]+¦/a/~0¦1/a¦A <a@b>";

fn source(random: &mut Random, depth: u8) -> String {
    if depth > 2 || (depth > 0 && random.one_in(8)) {
        return random.word("{}¦true¦false").into();
    }
    let keywords = [(); 2].map(|()| random.word(KEYWORDS)).join(",");
    let filled = keywords
        .split('@')
        .map(String::from)
        .reduce(|before, after| before + &source(random, depth + 1) + &after);
    format!("{{{}}}", filled.unwrap())
}

fn schema(random: &mut Random) -> Value {
    let draft = random.word(r#"¦¦¦"$schema":"http://json-schema.org/draft-06/schema#",¦"$schema":"http://json-schema.org/draft-07/schema","#);
    let text =
        format!(r#"{{{draft}"$defs":{{"whole":{{"type":"integer"}}}},{}"#, &source(random, 0)[1..]);
    json::parse(&text).unwrap()
}

pub fn doubtful_schema(random: &mut Random) -> Value {
    if random.one_in(3) { schema(random) } else { format!("{{{}}}", random.word(MISTAKES)).into() }
}

pub fn document_and_schema(random: &mut Random) -> Vec<Value> {
    match random.between(0, 3) {
        0 => vec![object(random), schema(random)],
        1 => {
            let samples = FORMATS.split('¦').zip(SAMPLES.split('¦')).collect::<Vec<_>>();
            let (format, own) = random.pick(&samples);
            let sample = if random.one_in(3) { random.word(SAMPLES) } else { own };
            let sample = random.damage(sample, " ¦.¦-¦9¦@¦~¦\\¦{");
            vec![json::to_string(&sample).into(), Value::object([("format", format)])]
        }
        _ => vec![json::to_string(&any(random)).into(), schema(random)],
    }
}
