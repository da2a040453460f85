//! Strings, formats, patterns and addresses.

use rego_engine::Value;

use crate::{
    numbers,
    random::{self, Random},
};

pub fn text(random: &mut Random) -> Value {
    random.words(8, "a¦a¦b¦b¦ab¦A¦1¦7¦ ¦.¦/¦-¦_¦é¦É¦ß¦İ¦Σ¦ǅ¦ᾳ¦٣¦日¦😀¦\u{a0}¦\u{301}¦\u{200b}¦\n¦\t¦\"¦\\¦%¦+¦&¦*¦[").into()
}

pub fn short(random: &mut Random) -> Value {
    random.words(2, "a¦a¦b¦ ¦.¦é¦😀").into()
}

pub fn numeral(random: &mut Random) -> Value {
    let text = match random.between(0, 5) {
        0 => random.word("¦ 1¦1 ¦abc¦NaN¦inf¦-Infinity¦1e999¦0x10¦1,5¦--1¦1e¦.¦1__0¦_1").into(),
        _ => numbers::number(random).to_string(),
    };
    text.into()
}

pub fn sprintf(random: &mut Random) -> Vec<Value> {
    let (mut format, mut values) = (String::new(), Vec::new());
    for _ in 0..random.between(1, 3) {
        format += &random.phrase(&[
            "¦¦ ¦é=¦%%",
            "%",
            "¦¦¦¦¦+¦-¦0¦ ¦#¦+0¦-0¦# ",
            "¦¦¦3¦12",
            "¦¦¦.0¦.2¦.9¦.",
        ]);
        format += &match random.between(0, 20) {
            0 => random.phrase(&["[1]¦[2]¦[9]¦[x]¦[¦*¦[1]*¦.*", "d¦v¦"]),
            1..10 => random.word("v¦v¦d¦s¦f").into(),
            _ => random.word("q¦x¦X¦b¦o¦O¦e¦E¦g¦G¦F¦t¦c¦U¦T¦z").into(),
        };
        values.push(random.one_of(&[
            numbers::modest,
            numbers::amount,
            numbers::small,
            text,
            random::any,
        ]));
    }
    match random.between(0, 11) {
        0 => _ = values.pop(),
        1 => values.push(random::any(random)),
        2 => {
            return vec![
                random.word("%v¦%d¦%s¦%x¦%f¦%30d").into(),
                vec![numbers::number(random)].into(),
            ];
        }
        _ => {}
    }
    vec![format.into(), values.into()]
}

fn regex_source(random: &mut Random, depth: u8) -> String {
    let atoms = r"a¦a¦b¦A¦é¦ ¦.¦\.¦\d¦\D¦\w¦\W¦\s¦\S¦[ab]¦[^a]¦[a-z]¦[\w.-]¦[^\d\s]¦[]a]¦[a[]¦[a&&b]¦[[:alpha:]]¦[[:^digit:]_]¦\pL¦\p{Greek}¦\PL¦\p{^Lu}¦\x41¦\x{e9}¦\101¦\n¦\Qa.\E¦\-¦\<¦{¦}¦]¦#";
    let piece = |random: &mut Random| match random.between(0, 11) {
        0 => random.word(r"^¦$¦\b¦\B¦\A¦\z¦|").into(),
        1 | 2 if depth < 2 => format!(
            "{}{}){}",
            random.word("(¦(¦(?:¦(?i:¦(?P<n>¦(?<m>"),
            regex_source(random, depth + 1),
            random.word("¦¦?¦{2}")
        ),
        _ => random.phrase(&[atoms, "¦¦¦¦*¦+¦?¦*?¦+?¦{2}¦{1,}¦{0,2}¦{,2}"]),
    };
    random.up_to(3, piece).concat()
}

pub fn regex(random: &mut Random) -> Value {
    let mistakes = r"(¦)¦[a¦a**¦a++¦(a)\1¦(?=a)¦(?x)¦\e¦\Z¦\u0041¦[b-a]¦a{2,1}¦a{1001}¦\p{Nope}¦[[:nope:]]¦[\b]¦(*)";
    let mistake = if random.one_in(10) { random.word(mistakes) } else { "" };
    [random.word("¦¦¦¦(?i)¦(?s)¦(?m)¦(?U)"), &regex_source(random, 0), mistake].concat().into()
}

pub fn replacement(random: &mut Random) -> Value {
    random.words(3, "x¦-¦$0¦$1¦${1}¦$2¦$n¦${m}¦$$¦$¦${¦$01").into()
}

pub fn template(random: &mut Random) -> Vec<Value> {
    let template = random.words(3, "a¦a¦.¦:¦{.*}¦{.*}¦{[ab]+}¦{a{1,2}}¦{a|b}¦{(}¦}");
    // OPA caches a template by its text alone, among the regular expressions, so each must be new.
    let scheme = random.bits();
    let [template, subject] =
        [template, random.words(3, "a¦a¦b¦.¦:")].map(|text| format!("{scheme}:{text}"));
    vec![template.into(), subject.into(), "{".into(), "}".into()]
}

pub fn simple_regex(random: &mut Random) -> Value {
    let source =
        random.up_to(3, |random| random.phrase(&["a¦a¦b¦.¦.¦[a-c]¦[bd]¦[]¦\\.", "¦¦*¦+"])).concat();
    (source + if random.one_in(12) { random.word("[¦]¦**¦[a-]¦[b-a]¦\\") } else { "" }).into()
}

/// Keeps clear of the shapes in `examples::FAULTS`: it is ASCII, no two wildcards are side by side,
/// and there is none in braces.
pub fn glob(random: &mut Random) -> Vec<Value> {
    let texts = [
        ("a", "a"),
        ("bc", "bc¦bc¦b"),
        (".", "."),
        ("/", "/"),
        ("\\*", "*¦*¦a"),
        ("{a,bc}", "a¦bc¦b"),
        ("{x,y{1,2}}", "x¦y2¦y"),
    ];
    let wildcards = [
        ("", ""),
        ("*", "¦a¦xy¦x.y¦x/y"),
        ("*", "a¦xy"),
        ("**", "¦x.y/z"),
        ("?", "a¦.¦/"),
        ("[a-c]", "b¦d"),
        ("[!a-c]", "b¦."),
        ("[abc]", "c¦-"),
        ("[!ab]", "a¦x"),
    ];
    let (mut glob, mut subject) = (String::new(), String::new());
    for at in random.between(0, 1)..random.between(2, 6) {
        let (piece, samples) = random.pick(if at % 2 == 0 { &wildcards } else { &texts });
        glob += piece;
        subject += random.word(samples);
    }
    glob += if random.one_in(15) { random.word("[¦[]¦[a-zA-Z]¦[b-a]¦[a-]") } else { "" };
    let delimiters = random.word(r#"null¦[]¦["/"]¦["/"]¦[".", "/"]¦["é"]¦["ab"]"#);
    vec![glob.into(), rego_engine::json::parse(delimiters).unwrap(), subject.into()]
}

pub fn address(random: &mut Random) -> Value {
    match random.between(0, 15) {
        0 => random.word("¦10.0.0¦10.0.0.256¦010.0.0.1¦::ffff:10.0.0.1¦fe80::1%eth0¦::").into(),
        1..4 => random.phrase(&["2001:db8::¦2001:DB8:0:0:1::¦::", "0¦1¦f¦ff"]).into(),
        _ => random.phrase(&["10¦10¦10¦172¦192", ".0.", "0¦0¦1", ".", "0¦1¦4¦8¦128¦255"]).into(),
    }
}

pub fn network(random: &mut Random) -> Value {
    let address = address(random);
    let address = address.as_str().unwrap();
    let prefixes = if address.contains(':') {
        "0¦32¦64¦120¦126¦128¦129"
    } else {
        "0¦8¦8¦16¦23¦24¦24¦25¦30¦32¦33¦08"
    };
    format!("{address}/{}", random.word(prefixes)).into()
}

/// See `examples::FAULTS` for IPv4 that is written as IPv6.
pub fn unmapped(random: &mut Random) -> Value {
    let place = random.one_of(&[network, network, address]);
    place.as_str().unwrap().replace("::ffff:", "").into()
}

pub fn small_network(random: &mut Random) -> Value {
    random.phrase(&["10.0.0.9/2¦2001:db8::f1/12¦::ffff:1.2.3.4/12", "6¦7¦8¦9"]).into()
}

pub fn uri(random: &mut Random) -> Value {
    let uri = random.phrase(&[
        "https://¦https://¦HTTP://¦//¦git+ssh://¦¦/¦mailto:¦file:///",
        "¦¦¦user@¦u:p%40@¦a@b@",
        "example.com¦example.com¦Ex.COM¦10.0.0.1¦[::1]¦[fe80::1%25en0]¦é.fr¦%C3%A9¦",
        "¦¦:80¦:¦:x",
        "¦/¦/a/b¦/a%20b¦/a%2Fb¦/a b¦/é¦/../a¦/a:b;c¦/(a)",
        "¦¦?¦?a=1&b¦?a=%zz",
        "¦¦#¦#top¦#a%20b",
    ]);
    random.damage(&uri, "%¦ ¦\\¦[¦]¦@¦:¦/¦\n¦?¦#")
}

pub fn query(random: &mut Random) -> Value {
    let query = random.words(7, "a¦b¦=¦=¦&¦&¦+¦%20¦%C3%A9¦%26¦é");
    random.damage(&query, "%¦;¦%f")
}

pub fn quantity(random: &mut Random) -> Value {
    let amount = match random.between(0, 5) {
        0 => random.word("¦.5¦+2¦1e3¦1.5E2¦1e-2¦1.2.3¦1 ¦\"3\"¦0¦0.00000000005").into(),
        1 | 2 => numbers::amount(random).to_string(),
        _ => random.between(0, 5_000).to_string(),
    };
    (amount + random.word("¦¦m¦k¦K¦Ki¦M¦Mi¦mi¦G¦gi¦T¦TI¦P¦Pi¦E¦Ei¦b¦kb¦KiB¦MB¦GiB¦x")).into()
}

pub fn version(random: &mut Random) -> Value {
    let version = random.phrase(&[
        "¦¦¦v",
        "1¦1¦2¦01",
        ".0.¦.0.¦.10.",
        "0¦0¦3",
        "¦¦-alpha¦-alpha.1¦-alpha.b¦-2¦-10¦-rc-1¦-B",
        "¦¦+b.7",
    ]);
    random.damage(&version, ".¦x¦_¦+")
}

pub fn uuid(random: &mut Random) -> Value {
    let [high, low] = [random.bits(), random.bits()].map(|bits| format!("{bits:016x}"));
    let version = random.word("1¦2¦4¦7");
    let uuid = format!(
        "{}-{}-{version}{}-{}-{}",
        &high[..8],
        &high[8..12],
        &high[13..],
        &low[..4],
        &low[4..]
    );
    let forms = [
        format!("{{{uuid}}}"),
        format!("URN:uuid:{uuid}"),
        uuid.replace('-', ""),
        uuid.to_uppercase(),
        uuid,
    ];
    let uuid = random.pick(&forms);
    random.damage(&uuid, "g¦-")
}
