//! Texts that a regular expression matches.

use regex_syntax::hir::{Class, Hir, HirKind};

const SAMPLE_BYTES_MAX: usize = 4_096;
/// Characters are tried in this order, so that samples are readable.
const USUAL: &str = "a1Ab2Bc3C0_-. ";

/// Makes several matches, of several lengths. There are none if the pattern has lookaround or a back reference.
pub fn samples(pattern: &str) -> Vec<String> {
    let Ok(hir) = regex_syntax::parse(pattern) else { return Vec::new() };
    let mut samples = Vec::new();
    for (branch, repeats) in [(0, 1), (1, 1), (2, 2), (3, 0), (4, 4), (5, 12), (6, 40)] {
        let mut sample = String::new();
        write(&hir, branch, repeats, &mut sample);
        if !samples.contains(&sample) {
            samples.push(sample);
        }
    }
    samples
}

fn write(hir: &Hir, branch: usize, repeats: u32, sample: &mut String) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => sample.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(class) => sample.extend(member(class, branch)),
        HirKind::Capture(capture) => write(&capture.sub, branch, repeats, sample),
        HirKind::Concat(parts) => {
            parts.iter().for_each(|part| write(part, branch, repeats, sample));
        }
        HirKind::Alternation(parts) => write(&parts[branch % parts.len()], branch, repeats, sample),
        HirKind::Repetition(repetition) => {
            for _ in 0..repeats.min(repetition.max.unwrap_or(u32::MAX)).max(repetition.min) {
                let before = sample.len();
                write(&repetition.sub, branch, repeats, sample);
                if sample.len() == before || sample.len() > SAMPLE_BYTES_MAX {
                    break;
                }
            }
        }
    }
}

fn member(class: &Class, choice: usize) -> Option<char> {
    let ranges: Vec<_> = match class {
        Class::Unicode(class) => class.iter().map(|range| range.start()..=range.end()).collect(),
        Class::Bytes(class) => {
            class.iter().map(|range| char::from(range.start())..=range.end().into()).collect()
        }
    };
    let usual: Vec<_> =
        USUAL.chars().filter(|c| ranges.iter().any(|range| range.contains(c))).collect();
    let other = ranges.get(choice % ranges.len().max(1)).map(|range| *range.start());
    usual.get(choice % usual.len().max(1)).copied().or(other)
}
