//! Holds the built-in functions against the real OPA, which `scripts/test-rego` installs.
//! `REGO_SEED` and `REGO_CASES` give other arguments, and more of them, and `REGO_ONLY` is the
//! start of the names to try.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod arguments;
mod documents;
mod examples;
mod here;
mod numbers;
mod opa;
mod random;
mod schemas;
mod text;
mod time;
mod tokens;

use std::collections::BTreeSet;

use random::Random;
use rego_engine::{
    Value,
    builtins::{self, Lookup, PART_OF_THE_LANGUAGE},
};

/// One built-in, and the arguments of each call of it. With no arguments, the name is a whole
/// expression.
pub struct Batch {
    name: &'static str,
    calls: Vec<Vec<Value>>,
}

impl Batch {
    /// The call, with its arguments in the array `a`.
    fn expression(&self) -> String {
        let operators = "plus + minus - mul * div / rem % and & or | equal == neq != lt < lte <= gt > gte >= internal.member_2 in";
        let mut words = operators.split(' ').skip_while(|word| *word != self.name).skip(1);
        let operands: Vec<_> = (0..self.calls[0].len()).map(|at| format!("a[{at}]")).collect();
        match words.next() {
            Some(operator) => format!("(a[0] {operator} a[1])"),
            None if operands.is_empty() => self.name.into(),
            // It has no value.
            None if self.name == "internal.test_case" => {
                "[true | internal.test_case(a[0])][0]".into()
            }
            None => format!("{}({})", self.name, operands.join(", ")),
        }
    }
}

/// What the calls of a batch gave.
pub struct Answers {
    /// As Rego prints each, which shows a set from an array and `1.0` from `1`.
    printed: Vec<Option<String>>,
    /// How many of those with no result were errors, and not undefined.
    errors: usize,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
#[ignore = "needs opa; run scripts/test-rego"]
fn generated_calls_give_what_they_give_in_opa() {
    let (seed, cases) = (setting("REGO_SEED", 1), setting("REGO_CASES", 100));
    let mut batches = arguments::generate(&mut Random::new(seed), cases as usize);
    batches.retain(|batch| batch.name.starts_with(&std::env::var("REGO_ONLY").unwrap_or_default()));
    let (mut calls, mut failing, mut more_exact, mut differences) = (0, 0, 0, Vec::new());
    for (batch, theirs) in batches.iter().zip(opa::evaluate(&batches)) {
        let (name, ours, before) = (batch.name, here::evaluate(batch), differences.len());
        for ((args, ours), theirs) in batch.calls.iter().zip(&ours.printed).zip(&theirs.printed) {
            match ours.as_deref().zip(theirs.as_deref()) {
                _ if ours == theirs => {}
                Some(("0", "-0")) => {}
                Some((ours, theirs)) if numbers::is_rounded_in_opa(name, args, ours, theirs) => {
                    more_exact += 1
                }
                _ => {
                    let [ours, theirs] =
                        [ours, theirs].map(|text| text.as_deref().unwrap_or("nothing"));
                    differences.push(format!("{name}{args:?}: {ours} here, {theirs} in OPA"));
                }
            }
        }
        if differences.len() == before && ours.errors != theirs.errors {
            differences
                .push(format!("{name}: {} errors here, {} in OPA", ours.errors, theirs.errors));
        }
        let answered = theirs.printed.iter().flatten().count();
        if answered * 10 < batch.calls.len() {
            differences
                .push(format!("{name}: only {answered} calls have a result, so little is tested"));
        }
        (calls, failing) = (calls + batch.calls.len(), failing + theirs.errors);
    }
    println!(
        "seed {seed}: {calls} calls of {} built-ins, of which {failing} are errors in OPA. {} differ. \
         In {more_exact} others the result is exact here, and OPA's is that within its rounding.",
        batches.len(),
        differences.len(),
    );
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

#[test]
#[ignore = "needs opa; run scripts/test-rego"]
fn each_builtin_of_opa_works_or_is_refused_and_nine_in_ten_of_the_pure_ones_work() {
    let (mut working, mut refused, mut known) = (0, 0, BTreeSet::new());
    for builtin in opa::capabilities() {
        let name = builtin.field("name").unwrap().as_str().unwrap();
        let is_pure = builtin.field("nondeterministic").is_none();
        let arity = builtin
            .field("decl")
            .unwrap()
            .field("args")
            .map_or(0, |args| args.as_array().unwrap().len());
        match builtins::lookup(name) {
            Lookup::Found(found) => {
                assert_eq!(found.arity, arity, "{name}");
                working += usize::from(is_pure);
            }
            Lookup::Unknown => {
                assert!(PART_OF_THE_LANGUAGE.contains(&name), "{name} is not classified");
                working += 1;
            }
            lookup => {
                assert_eq!(is_pure, matches!(lookup, Lookup::Unsupported), "{name}");
                let call = format!("{name}({})", vec!["a"; arity].join(", "));
                assert!(
                    here::refusal(&call).is_some_and(|message| message.contains(name)),
                    "{name}"
                );
                refused += usize::from(is_pure);
            }
        }
        known.insert(name.to_owned());
    }
    println!(
        "{working} of OPA's {} pure built-ins work, and {refused} are refused",
        working + refused
    );
    assert!(working >= 9 * refused);
    assert!(builtins::names().all(|name| known.contains(name) || name.starts_with("lockgate.")));
}

#[test]
fn each_builtin_whose_arguments_decide_its_result_has_generated_calls() {
    let batches = arguments::generate(&mut Random::new(0), 1);
    let missing = builtins::names().filter(|name| batches.iter().all(|batch| batch.name != *name));
    let missing = missing.filter(|name| !name.starts_with("lockgate."));
    assert_eq!(missing.collect::<Vec<_>>(), ["time.now_ns"]);
}
