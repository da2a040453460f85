//! Coverage, and the results of tests.

use rego_engine::{Evaluator, Input, Location, Outcome};

use crate::{World, compile, value};

fn lines(locations: Vec<Location>) -> Vec<u32> {
    locations.iter().map(|location| location.line).collect()
}

#[test]
fn a_head_is_reached_if_it_holds_and_an_expression_if_it_is_evaluated() {
    let rules = "default p := 0
        p := 1 if {
            some n
            input[n] > limit
            n > 0
        } else := 2 if {
            input[0] == 5
        }
        limit := 10
        unused := 1";
    let program = compile(rules).unwrap();
    assert_eq!(lines(program.coverable()), [2, 3, 5, 6, 7, 8, 10, 11]);
    for (input, expected) in [
        ("[0, 11]", &[3, 5, 6, 10][..]),
        ("[11]", &[2, 5, 6, 10]),
        ("[5]", &[5, 7, 8, 10]),
        ("[]", &[2, 5]),
    ] {
        let mut world = World::default();
        let mut evaluator = Evaluator::new(&program, Input::new(value(input)), &mut world);
        evaluator.value_of(&["t", "p"]).unwrap();
        assert_eq!(lines(evaluator.reached()), expected, "{input}");
    }
}

#[test]
fn each_test_and_each_of_its_cases_has_an_outcome() {
    let rules = r#"big if input > 1
        test_a if big with input as 2
        test_a if {
            big with input as 2
            big with input as 1
            true
        }
        todo_test_b if false
        test_c if 1 / count([]) == 0
        test_d := 5
        test_e[name] if {
            some name, n in {"one": 1, "two": 2, "zero": 0}
            n > 0
            big with input as n
        }
        test_f[case.name] if {
            some case in [{"name": "x", "n": 1}, {"name": "y", "n": 2}]
            case.n == 2
        }
        test_g[name] if some name in []
        test_helper(x) := x"#;
    let results = compile(rules).unwrap().run_tests(&mut World::default());
    let shown = results.iter().map(|result| match &result.outcome {
        Outcome::Failed(at) => format!("{} failed on {}", result.name, at.line),
        Outcome::Error(error) => format!("{} erred on {}", result.name, error.line),
        other => format!("{} {other:?}", result.name),
    });
    let expected = [
        "data.t.test_a Passed",
        "data.t.test_a#01 failed on 6",
        "data.t.todo_test_b Skipped",
        "data.t.test_c erred on 10",
        "data.t.test_d failed on 11",
        r#"data.t.test_e["one"] failed on 15"#,
        r#"data.t.test_e["two"] Passed"#,
        r#"data.t.test_e["zero"] failed on 14"#,
        r#"data.t.test_f["x"] failed on 19"#,
        r#"data.t.test_f["y"] Passed"#,
        "data.t.test_g failed on 21",
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
    assert_eq!(lines(results[0].reached.clone()), [2, 3]);
}
