//! Instants, zones, layouts and durations.

use rego_engine::{Value, json};

use crate::{Batch, here, random::Random};

/// Zones whose past is settled, so that OPA's data and jiff's are the same.
const ZONES: &str = "¦UTC¦Local¦Europe/Paris¦Europe/Paris¦America/New_York¦America/New_York¦Asia/Kolkata¦Asia/Kathmandu¦Australia/Lord_Howe¦Pacific/Apia¦America/Sao_Paulo¦Mars/Olympus";
/// In seconds: the clocks change in Paris and in New York, a leap day begins, and Apia skips a day.
const EVENTS: [i64; 6] =
    [1_711_846_800, 1_729_990_800, 1_710_054_000, 1_730_613_600, 1_709_164_800, 1_325_239_200];

pub fn ns(random: &mut Random) -> Value {
    match random.between(0, 19) {
        0 => json::parse(
            random.word("0¦-1¦1.5¦1.7e18¦9223372036854775807¦-9223372036854775808¦1e19"),
        )
        .unwrap(),
        1..3 => (random.bits() as i64).into(),
        _ => recent(random).into(),
    }
}

fn recent(random: &mut Random) -> i64 {
    let seconds = match random.one_in(2) {
        true => {
            random.pick(&EVENTS) + 1_800 * random.between(-4, 4) + 86_400 * random.between(-1, 1)
        }
        false => random.between(0, 2_000_000_000),
    };
    seconds * 1_000_000_000 + random.pick(&[0, 0, 1, 120_000_000, 999_999_999])
}

pub fn instant(random: &mut Random) -> Value {
    if random.one_in(3) {
        ns(random)
    } else {
        vec![recent(random).into(), Value::from(random.word(ZONES))].into()
    }
}

fn layout(random: &mut Random) -> String {
    let names =
        "ANSIC¦UnixDate¦RubyDate¦RFC822¦RFC822Z¦RFC850¦RFC1123¦RFC1123Z¦RFC3339¦RFC3339Nano¦";
    if random.one_in(3) {
        return random.word(names).into();
    }
    random.phrase(&[
        "¦¦Mon ¦Monday, ¦Month ",
        "2006-01-02¦2006-01-02¦02/01/06¦Jan _2 2006¦January 2, 2006¦1/2/2006¦2006.002¦2006 __2¦20060102¦_2006 Jan¦01-02",
        "¦T15:04:05¦ 15:04¦ 3:04PM¦ 03:4:5 pm¦ 15:04:05.000¦ 15:04:05,999999¦ 150405.000000000",
        "¦¦Z07:00¦ -0700¦ MST¦ -07¦Z0700¦ -07:00:00¦Z070000¦ -07:00 MST",
    ])
}

pub fn instant_with_layout(random: &mut Random) -> Value {
    if random.one_in(5) {
        return instant(random);
    }
    vec![recent(random).into(), Value::from(random.word(ZONES)), layout(random).into()].into()
}

fn written(random: &mut Random, layout: &str) -> Value {
    let instant =
        Value::from(vec![recent(random).into(), Value::from(random.word(ZONES)), layout.into()]);
    let printed = here::evaluate(&Batch { name: "time.format", calls: vec![vec![instant]] })
        .printed
        .remove(0);
    random.damage(printed.unwrap_or_default().trim_matches('"'), "0¦3¦6¦9¦ ¦x¦.5¦Z")
}

pub fn layout_and_time(random: &mut Random) -> Vec<Value> {
    let layout = layout(random);
    let time = written(random, &layout);
    vec![layout.into(), time]
}

pub fn rfc3339(random: &mut Random) -> Value {
    written(random, "RFC3339Nano")
}

pub fn duration(random: &mut Random) -> Value {
    let part = |random: &mut Random| {
        random.phrase(&["0¦1¦30¦90¦1.5¦.25¦2.¦0.001¦1.1¦300", "ns¦us¦µs¦ms¦s¦m¦h¦h¦d¦w¦y"])
    };
    let duration = [random.word("¦¦¦-¦+").into(), random.up_to(3, part).concat()].concat();
    random.damage(&duration, " ¦.¦x¦-¦0")
}
