//! Sources that are large, deep, damaged or oddly saved.

use rego_engine::{Input, parse};

use crate::{World, compile, show_p, value};

fn run(rules: &str) -> String {
    match compile(rules) {
        Ok(program) => show_p(&program, Input::new(value("[1]")), &mut World::default()),
        Err(error) => error.to_string(),
    }
}

fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[test]
fn size_is_no_obstacle() {
    let body = numbered(2000, |n| format!("x{} := x{n} + 1 with input as 0", n + 1));
    let chain = |count| numbered(count, |n| format!("r{n} := r{} + 1", n + 1));
    for (rules, expected) in [
        (format!("s := {{{}}}\np if input[0] in s", numbered(50_000, |n| format!("{n},"))), "true"),
        (format!("p := x2000 if {{ x0 := input[0]\n{body} }}"), "2001"),
        (numbered(2000, |n| format!("s contains {n} if input[0] > 0")) + "p := count(s)", "2000"),
        (
            format!("p := 0 if false {}", numbered(2000, |n| format!("else := {n} if {n} > 1998"))),
            "1999",
        ),
        (format!("p := r0\nr2000 := 0\n{}", chain(2000)), "2000"),
        (format!("p := r0\nr100 := input[0]\n{}", chain(100)), "101"),
    ] {
        assert_eq!(run(&rules), expected, "{}", &rules[..40]);
    }
}

#[test]
fn a_long_list_has_the_same_members_with_its_index() {
    let list = format!("list := [{}]", numbered(100, |n| format!("{},", n * 37 % 100 * 2)));
    let rules = "p := [n | some n in [-2, 0, 1, 74, 198, 200, \"2\", 2]; input[0] == 1; n in list]";
    assert_eq!(run(&format!("{list}\n{rules}")), "[0, 74, 198, 2]");
    assert_eq!(run(&format!("{list}\np := x if x := input[0] in list with list as [1]")), "true");
}

#[test]
fn depth_is_an_error_and_not_an_overflow() {
    let nest =
        |open: &str, close: &str, n| format!("p := {}input{}", open.repeat(n), close.repeat(n));
    let calls = numbered(1000, |n| format!("f{n}(x) := f{}(x)", n + 1));
    for (rules, expected) in [
        (nest("[", "]", 10_000), "nested more than"),
        (nest("-", "", 10_000), "nested more than"),
        (nest("", " + 1", 10_000), "nested more than"),
        (nest("", " in []", 10_000), "nested more than"),
        (nest("", "[_]", 10_000), "nested more than"),
        (nest("[1 | ", "]", 10_000), "nested more than"),
        (nest("[1 | ", " +]", 40), "expected a value"),
        (nest("[x | true; ", "]", 40), "`x` is unsafe"),
        (format!("p if {}", "every x in [] { ".repeat(10_000)), "nested more than"),
        (format!("p := f0(input)\nf1000(x) := x\n{calls}"), "nested too deeply"),
        (format!("p if {{ {} }}", "input[_] == 1\n".repeat(1000)), "nested too deeply"),
    ] {
        let found = run(&rules);
        assert!(found.contains(expected), "{}: {found}", &rules[..40]);
    }
}

#[test]
fn files_are_read_as_people_save_them() {
    for (text, expected) in [
        ("package t\r\n# note\r\n\tp := `a\r\nb`", Ok(3)),
        ("package t\n# note\rp := 1", Err("line 2: a lone carriage return")),
        ("package t\n\n\0", Err("line 3: a NUL character")),
        (
            "package t\np :=\u{a0}1",
            Err("line 2: expected a value, but found the character \\u{a0}"),
        ),
        ("", Err("line 1: expected `package`, but found the end of the file")),
    ] {
        let found = parse(0, text).map(|module| module.rules[0].line);
        assert_eq!(found.map_err(|error| error.to_string()), expected.map_err(String::from));
    }
}

#[test]
fn no_damage_to_a_source_causes_a_panic() {
    let source = r#"f([a, {"k": b}]) := $"é{a}\{" if not b else := `x`
        o[k].n contains -1.5e1 if { some k, _ in input; every x in {k} | set() { x == 0 } }
        p := {k: f(v) | walk(o, [k, v]) with input.a as [y | y = data.t.o[_]]}"#;
    for (start, character) in source.char_indices() {
        let (before, after) = (&source[..start], &source[start + character.len_utf8()..]);
        run(before);
        run(&format!("{before}{after}"));
    }
}
