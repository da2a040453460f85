//! Which arguments each built-in is given.

use rego_engine::Value;

use crate::{
    Batch, documents,
    numbers::{amount, integer, modest, number, small},
    random::{Kind, Random, any, array, key, object, set},
    schemas,
    text::{self, address, network, regex, short, text},
    time, tokens,
};

/// Each argument is made on its own.
const SEPARATE: &[(&str, &[Kind])] = &[
    ("plus minus mul div", &[number, number]),
    ("plus minus mul div", &[amount, amount]),
    ("rem bits.and bits.or bits.xor", &[integer, |r| r.one_of(&[integer, small])]),
    ("bits.lsh bits.rsh", &[integer, |r| r.between(-1, 70).into()]),
    ("bits.negate", &[integer]),
    ("abs", &[number]),
    ("round ceil floor", &[modest]),
    ("sum product max min sort", &[|r| r.collection(number)]),
    ("numbers.range", &[small, small]),
    ("numbers.range_step", &[small, small, small]),
    ("format_int", &[modest, |r| r.pick(&[2, 8, 10, 16, 3]).into()]),
    ("to_number", &[|r| r.one_of(&[text::numeral, text::numeral, any])]),
    ("units.parse units.parse_bytes", &[text::quantity]),
    ("equal neq lt lte gt gte", &[any, any]),
    ("equal neq lt lte gt gte", &[number, number]),
    ("type_name is_array is_boolean is_null is_number is_object is_set is_string", &[any]),
    ("cast_array cast_set all any max min sort count", &[|r| r.collection(any)]),
    ("cast_boolean", &[|r| r.one_in(2).into()]),
    ("cast_null", &[|_| Value::Null]),
    ("cast_object object.keys count", &[object]),
    ("internal.member_2", &[any, |r| r.one_of(&[array, set, object])]),
    (
        "internal.member_3",
        &[
            |r| r.one_of(&[key, |r| r.between(0, 2).into()]),
            any,
            |r| r.one_of(&[array, set, object]),
        ],
    ),
    ("array.concat", &[array, array]),
    ("array.reverse array.flatten internal.test_case", &[array]),
    ("array.slice", &[array, small, small]),
    ("and or minus set_diff", &[set, set]),
    ("union intersection", &[|r| Value::set(r.up_to(3, set))]),
    ("graph.reachable graph.reachable_paths", &[documents::graph, documents::nodes]),
    (
        "object.filter object.remove",
        &[object, |r| if r.one_in(3) { object(r) } else { r.collection(key) }],
    ),
    ("object.union", &[object, object]),
    ("object.union_n", &[|r| r.up_to(4, object).into()]),
    ("concat", &[short, |r| r.collection(text)]),
    ("contains startswith endswith strings.count indexof indexof_n split", &[text, short]),
    ("trim trim_left trim_right trim_prefix trim_suffix", &[text, short]),
    ("lower upper trim_space strings.reverse count cast_string trace glob.quote_meta", &[text]),
    ("substring", &[text, small, small]),
    ("replace", &[text, short, short]),
    ("strings.replace_n", &[|r| Value::object(r.up_to(3, |r| (short(r), short(r)))), text]),
    ("strings.any_prefix_match strings.any_suffix_match", &[strings, strings]),
    ("regex.match re_match regex.split", &[regex, text]),
    ("regex.is_valid", &[regex]),
    ("regex.globs_match", &[text::simple_regex, text::simple_regex]),
    ("json.verify_schema", &[schemas::doubtful_schema]),
    ("regex.find_n regex.find_all_string_submatch_n", &[regex, text, small]),
    ("regex.replace", &[text, regex, text::replacement]),
    ("net.cidr_is_valid", &[network]),
    ("net.cidr_contains", &[network, |r| r.one_of(&[address, network])]),
    ("net.cidr_intersects", &[network, network]),
    ("net.cidr_overlap", &[network, address]),
    ("net.cidr_contains_matches", &[|r| keyed(r, network), |r| keyed(r, address)]),
    ("net.cidr_expand", &[text::small_network]),
    ("net.cidr_merge", &[|r| r.collection(text::unmapped)]),
    ("semver.is_valid", &[text::version]),
    ("semver.compare", &[text::version, text::version]),
    ("uuid.parse", &[text::uuid]),
    ("uri.parse uri.is_valid", &[text::uri]),
    ("urlquery.decode urlquery.decode_object", &[text::query]),
    ("urlquery.encode_object", &[|r| Value::object(r.up_to(3, |r| (text(r), strings(r))))]),
    ("urlquery.encode base64.encode base64url.encode base64url.encode_no_pad hex.encode", &[text]),
    ("base64.decode base64.is_valid", &[documents::base64]),
    ("base64url.decode", &[documents::base64url]),
    ("hex.decode", &[documents::hexadecimal]),
    ("json.marshal yaml.marshal", &[documents::document]),
    ("json.marshal_with_options", &[documents::document, documents::marshal_options]),
    ("json.unmarshal json.is_valid", &[documents::json_text]),
    ("yaml.unmarshal yaml.is_valid", &[documents::yaml_text]),
    ("crypto.md5 crypto.sha1 crypto.sha256", &[text]),
    ("crypto.hmac.md5 crypto.hmac.sha1 crypto.hmac.sha256 crypto.hmac.sha512", &[text, text]),
    ("crypto.hmac.equal", &[short, short]),
    ("io.jwt.decode", &[tokens::with_secret]),
    (
        "io.jwt.verify_hs256 io.jwt.verify_hs384 io.jwt.verify_hs512",
        &[tokens::with_secret, tokens::secret],
    ),
    ("time.date time.clock time.weekday", &[time::instant]),
    ("time.format", &[time::instant_with_layout]),
    ("time.diff", &[time::instant, time::instant]),
    (
        "time.add_date",
        &[time::instant, small, |r| r.between(-14, 14).into(), |r| r.between(-40, 40).into()],
    ),
    ("time.add_date", &[time::instant, |_| 0.into(), |_| 0.into(), |r| r.between(-1, 1).into()]),
    ("time.parse_rfc3339_ns", &[time::rfc3339]),
    ("time.parse_duration_ns", &[time::duration]),
];

type Arguments = fn(&mut Random) -> Vec<Value>;

/// The arguments are made to suit each other.
const TOGETHER: &[(&str, Arguments)] = &[
    ("sprintf sprintf sprintf", text::sprintf),
    ("glob.match glob.match", text::glob),
    ("regex.template_match", text::template),
    ("json.match_schema json.match_schema", schemas::document_and_schema),
    ("object.get", documents::object_key_default),
    ("object.subset", documents::whole_and_part),
    ("json.filter json.remove", documents::object_and_paths),
    ("json.patch json.patch", documents::patch),
    ("time.parse_ns time.parse_ns", time::layout_and_time),
    ("io.jwt.decode_verify", tokens::with_constraints),
    ("providers.aws.sign_req", tokens::aws_request),
];

/// These are slow without optimisation, so they get a fifth as many calls.
const WITH_PUBLIC_KEYS: &str = "io.jwt.verify_rs256 io.jwt.verify_rs384 io.jwt.verify_rs512 \
    io.jwt.verify_ps256 io.jwt.verify_ps384 io.jwt.verify_ps512 io.jwt.verify_es256 \
    io.jwt.verify_es384 io.jwt.verify_es512 io.jwt.verify_eddsa";

/// A built-in gets `cases` calls for each time that it is named above.
pub fn generate(random: &mut Random, cases: usize) -> Vec<Batch> {
    let mut batches = Vec::<Batch>::new();
    let mut add = |names: &'static str, cases, make: &dyn Fn(&mut Random) -> Vec<Value>| {
        for name in names.split(' ') {
            let calls: Vec<_> =
                (0..cases).map(|_| with_a_stray(name, make(random), random)).collect();
            match batches.iter_mut().find(|batch| batch.name == name) {
                Some(batch) => batch.calls.extend(calls),
                None => batches.push(Batch { name, calls }),
            }
        }
    };
    for (names, kinds) in SEPARATE {
        add(names, cases, &|random| kinds.iter().map(|kind| kind(random)).collect());
    }
    for (names, make) in TOGETHER {
        add(names, cases, make);
    }
    for name in WITH_PUBLIC_KEYS.split(' ') {
        let algorithm = name.trim_start_matches("io.jwt.verify_");
        add(name, cases.div_ceil(5), &|random| tokens::with_public_key(random, algorithm));
    }
    batches
}

/// Now and then an argument is of any type at all.
fn with_a_stray(name: &str, mut args: Vec<Value>, random: &mut Random) -> Vec<Value> {
    // A stray crashes OPA in the first of these, and confuses its cache in the second.
    if !matches!(name, "io.jwt.decode_verify" | "regex.template_match") && random.one_in(12) {
        let at = random.bits() as usize % args.len();
        args[at] = any(random);
    }
    args
}

fn strings(random: &mut Random) -> Value {
    if random.one_in(2) { short(random) } else { random.collection(short) }
}

fn keyed(random: &mut Random, kind: Kind) -> Value {
    match random.between(0, 3) {
        0 => kind(random),
        1 => {
            Value::object(random.up_to(2, |random| (key(random), vec![kind(random), key(random)])))
        }
        _ => random.collection(kind),
    }
}
