//! Test results as JUnit XML.

use std::time::Duration;

pub struct Outcome {
    pub name: String,
    pub time: Duration,
    /// Empty if the case passed.
    pub failure: Vec<String>,
    pub output: Vec<String>,
}

pub fn document(suite: &str, outcomes: &[Outcome]) -> String {
    let (suite, tests) = (escaped(suite), outcomes.len());
    let failures = outcomes.iter().filter(|outcome| !outcome.failure.is_empty()).count();
    let case = |outcome: &Outcome| {
        let (name, time) = (escaped(&outcome.name), outcome.time.as_secs_f64());
        let mut text =
            format!(r#"    <testcase classname="{suite}" name="{name}" time="{time:.6}">"#);
        if let Some(first) = outcome.failure.first() {
            let (first, all) = (escaped(first), escaped(&outcome.failure.join("\n")));
            text += &format!(r#"<failure message="{first}">{all}</failure>"#);
        }
        if !outcome.output.is_empty() {
            text += &format!("<system-out>{}</system-out>", escaped(&outcome.output.join("\n")));
        }
        text + "</testcase>\n"
    };
    let (cases, counts) = (
        outcomes.iter().map(case).collect::<String>(),
        format!(r#"tests="{tests}" failures="{failures}""#),
    );
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  \
         <testsuite name=\"{suite}\" {counts} errors=\"0\">\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn escaped(text: &str) -> String {
    let spell = |c: char| match c {
        '&' | '<' | '>' | '"' => format!("&#{};", u32::from(c)),
        '\n' | '\t' => c.into(),
        // XML has no way to hold these.
        '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => c.escape_unicode().to_string(),
        _ => c.into(),
    };
    text.chars().map(spell).collect()
}
