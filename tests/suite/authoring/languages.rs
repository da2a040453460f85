//! Each SDK, built with its real toolchain. `scripts/test-languages` runs these.

use std::{fs, path::Path, process::Command};

use lockgate_engine::{Bundle, Engine, EngineOptions, Urgency};
use serde_json::json;

use crate::{
    authoring::commands::assert_denies_a_renamed_tool,
    public_data::assert_airline_verdicts,
    support::{Fixture, Output, assert_mentions, compile_cache, lockgate, repository},
};

/// With the toolchains' variables, which other tests leave out.
fn try_policy(args: &[&str], dir: &Path) -> Output {
    let mut command = lockgate(&["policy"]);
    let own: Vec<_> =
        command.get_envs().filter_map(|(k, v)| Some((k.to_owned(), v?.to_owned()))).collect();
    command.envs(std::env::vars_os()).envs(own).args(args).arg(dir);
    Output::of(with_guest_compiler(&mut command), "")
}

fn policy(args: &[&str], dir: &Path) -> Output {
    let output = try_policy(args, dir);
    assert_eq!(output.code, 0, "{args:?}: {}\n{}", output.stdout, output.stderr);
    output
}

/// `LOCKGATE_TEST_GUEST_RUST` names a compiler with the Wasm target, where rustup's has none.
fn with_guest_compiler(command: &mut Command) -> &mut Command {
    if let Ok(bin) = std::env::var("LOCKGATE_TEST_GUEST_RUST") {
        command.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()));
        command.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "gcc");
    }
    command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("../guests"))
}

#[tokio::main]
async fn assert_offers_rules_and_sees_an_agent(dir: &Path) {
    let fixture = Fixture::with(Bundle::read_dir(dir, &Default::default()).unwrap()).await;
    let tools = ["remember", "ask"].map(|name| json!({"name": name, "inputSchema": {}}));
    let run = fixture.run(json!({"tools": tools})).await;
    for (tool, text, expected) in [
        ("remember", "mise run é", &["gh pr view", "mise run é"][..]),
        ("remember", "two\nlines", &[]),
        ("ask", "group", &[]),
    ] {
        let asked = run.ask(tool, json!({"text": text})).await;
        assert_eq!(run.offered_rules(&asked).await, expected, "{tool} {text}");
    }

    let definitions = "loop: {name: l, capabilities: [read_records]}
tools: [{name: permissions, inputSchema: {}, declaration: {requires: [read_records]}}]
agents: {a: {role: librarian, tools: [permissions]}}";
    fixture.define(definitions).await.unwrap();
    let asked = fixture.agent_run(json!({"loop": "l"})).await.ask("permissions", json!({})).await;
    assert_eq!(asked.reason.message, "[read_records|true]");
}

/// A contract that lacks what the handlers read is refused, with each handler's place.
fn assert_declares_its_reads(dir: &Path, source: &str) {
    let contract = fs::read_to_string(dir.join("tools.json")).unwrap();
    let changed = contract
        .replace("\"pay\"", "\"pays\"")
        .replace("\"fetch_case\"", "\"fetch_cases\"")
        .replace("\"zone\"", "\"zones\"")
        .replace("{\"type\": \"number\"}", "{\"type\": \"boolean\"}")
        .replace("\"count\": ", "\"counts\": ");
    fs::write(dir.join("tools.json"), changed).unwrap();
    let refusal = Output::of(lockgate(&["policy", "test"]).current_dir(dir), "").stderr;
    fs::write(dir.join("tools.json"), contract).unwrap();

    let code = fs::read_to_string(dir.join(source)).unwrap();
    // TypeScript has no line to give, and C declares nothing that is nested.
    let line = code.lines().position(|line| line.contains("(\"pay\""));
    let place = line.map_or(source.into(), |index| format!("{source}:{}", index + 1));
    assert_mentions(&refusal, &format!("{place}: there is no tool `pay`"));
    assert_mentions(&refusal, "there is no tool `fetch_case`");
    let nested = (source != "policy.c").then_some("counts");
    for expected in ["did you mean `zones`?", "`amount`"].into_iter().chain(nested) {
        assert_mentions(&refusal, expected);
    }
}

/// Such a policy's runs keep no history, and send no results.
fn assert_needs_nothing(dir: &Path) {
    let options = EngineOptions { cache_dir: Some(compile_cache()), instances: 1, reporter: None };
    let bundle = Bundle::read_dir(dir, &Default::default()).unwrap();
    let engine = Engine::new(&options).unwrap();
    let loaded = engine.load(&bundle, &Default::default(), Urgency::Now).unwrap();
    assert!(!loaded.keeps_history() && !loaded.screens("find_order") && !loaded.screens("refund"));
}

/// The conformance policy opts into history and a table only if its settings have a pattern.
fn assert_observes(dir: &Path, language: &str, shared: &Path) {
    let test = || Output::of(lockgate(&["policy", "test"]).current_dir(dir), "");
    let forgetful = "cases: [{tool: origin, arguments: {text: a}, expect: allow}]";
    fs::write(dir.join("tests.yaml"), forgetful).unwrap();
    let remedy = match language {
        "typescript" => "`useHistory()`",
        "go" => "`lockgate.UseHistory()`",
        "c" => "`lg_use_history()`",
        _ => "`use_history",
    };
    assert_mentions(test().stdout, remedy);

    // The handler throws the result's text, which must not become the reason.
    let (code, message) = match language {
        "rust" | "c" => ("trap", "the policy `main` failed"),
        _ => ("policy_failed", "the policy failed while screening the result"),
    };
    let thrown = json!({
        "tool": "fetch_case", "arguments": {"text": "throw"}, "expect": "allow", "result": "hush",
        "expect_result": {"verdict": "withhold", "code": code, "message": message},
    });
    let cases = fs::read_to_string(shared.join("observing.yaml")).unwrap();
    fs::write(dir.join("tests.yaml"), format!("{cases}  - {thrown}\n")).unwrap();
    fs::copy(shared.join("observing.json"), dir.join("settings.json")).unwrap();
    assert_mentions(test().stderr, "\"payees\", which bundle.toml does not declare");
    let description = fs::read_to_string(dir.join("bundle.toml")).unwrap();
    fs::write(dir.join("bundle.toml"), format!("tables = [\"payees\"]\n{description}")).unwrap();
    assert_mentions(policy(&["test"], dir).stdout, "15 passed, 0 failed");

    fs::write(dir.join("settings.json"), r#"{"greeting": "", "fee": 0, "pattern": "("}"#).unwrap();
    assert_mentions(test().stderr, "has a selector that cannot be used");
    fs::copy(shared.join("settings.json"), dir.join("settings.json")).unwrap();
    fs::write(dir.join("bundle.toml"), description).unwrap();
}

/// The build must find a package in a `.venv` that is not active.
fn import_from_venv(dir: &Path) {
    let packages = dir.join(".venv/lib/python3.13/site-packages");
    fs::create_dir_all(&packages).unwrap();
    fs::write(packages.join("installed.py"), "").unwrap();
    let code = fs::read_to_string(dir.join("policy.py")).unwrap();
    fs::write(dir.join("policy.py"), code + "import installed\n").unwrap();
}

fn goes_from_nothing_to_a_tested_bundle_and_conforms(language: &str, source: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, shared) = (&scratch.path().join("my policy"), repository().join("tests/conformance"));
    policy(&["new", "--lang", language], dir);
    policy(&["build"], dir);
    assert_mentions(policy(&["test"], dir).stdout, "6 passed, 0 failed");
    assert_needs_nothing(dir);
    assert_denies_a_renamed_tool(dir);

    for name in ["tools.json", "settings.json", source] {
        fs::copy(shared.join(Path::new(name).file_name().unwrap()), dir.join(name)).unwrap();
    }
    let large = |tool: &str, text: String, message: &str| {
        let expect = json!({"verdict": "deny", "code": "saw", "message": message});
        format!("  - {}\n", json!({"tool": tool, "arguments": {"text": text}, "expect": expect}))
    };
    let cases = fs::read_to_string(shared.join("tests.yaml")).unwrap()
        + &large("size", "a".repeat(1 << 20), "[1048576]")
        + &large("echo", "😀".repeat(10_000), "|😀😀");
    fs::write(dir.join("tests.yaml"), cases).unwrap();
    if language == "python" {
        import_from_venv(dir);
    }
    let stale = Output::of(lockgate(&["policy", "test"]).current_dir(dir), "");
    assert_mentions(stale.stderr, &format!("{source} has changed since it was built"));
    policy(&["build"], dir);
    let shown = policy(&["test", "--show-output"], dir).stdout;
    for expected in ["25 passed, 0 failed", "| printed é"] {
        assert_mentions(&shown, expected);
    }

    assert_offers_rules_and_sees_an_agent(dir);
    assert_declares_its_reads(dir, source);
    assert_observes(dir, language, &shared);

    let mut check = lockgate(&["check", "--bundle", ".", "--tools", "tools.json", "-"]);
    let lookalike =
        Output::of(check.current_dir(dir), r#"{"tool": "integer", "arguments": {"VALUE": 8}}"#);
    assert!(
        lookalike.stdout.contains("1 deny") && !lookalike.stdout.contains("[7]"),
        "{lookalike:?}"
    );

    // One module with two settings, and its random bytes in two processes.
    fs::write(dir.join("other.json"), r#"{"greeting": "hello", "fee": 0}"#).unwrap();
    let second =
        "[[policy]]\nname = \"other\"\nmodule = \"policy.wasm\"\nsettings = \"other.json\"\n";
    fs::write(
        dir.join("bundle.toml"),
        fs::read_to_string(dir.join("bundle.toml")).unwrap() + second,
    )
    .unwrap();
    let explain = || {
        let mut check =
            lockgate(&["check", "--explain", "--bundle", ".", "--tools", "tools.json", "-"]);
        let calls = r#"{"tool": "echo", "arguments": {"text": "a"}}
            {"tool": "ask", "arguments": {"text": "group"}}
            {"tool": "wasi"}"#;
        let output = Output::of(check.current_dir(dir), calls);
        assert!(!output.stdout.contains("printed") && !output.stderr.contains("printed"));
        let random = output.stdout.lines().rfind(|line| line.contains("policy `main`")).unwrap();
        (random.split_once('|').unwrap().1.to_owned(), output.stdout)
    };
    let (random, explained) = explain();
    assert_mentions(&explained, "policy `main`: deny [saw] [grüß 👋|a]");
    assert_mentions(&explained, "policy `other`: deny [saw] [hello|a]");
    assert_eq!(explain().0, random);
}

macro_rules! languages {
    ($($name:ident $source:literal),+) => {$(
        #[test]
        #[ignore = "needs scripts/toolchains"]
        fn $name() {
            goes_from_nothing_to_a_tested_bundle_and_conforms(stringify!($name), $source);
        }
    )+};
}

languages!(rust "src/lib.rs", python "policy.py", typescript "policy.ts", go "policy.go", c "policy.c");

const READS_FILES_AS_IT_IS_BUILT: &str = r#"
import fractions, os, pathlib
from dataclasses import dataclass
from importlib import resources
from lockgate_policy import deny, policy

here = pathlib.Path(__file__).parent
left_open = open(here / "lists/b.txt")
left_open.seek(1)
seen = [*os.listdir(here / "lists"), left_open.read(), str(fractions.Fraction(2, 4))]
seen.append(str(len(resources.files("lists").joinpath("a.txt").read_bytes())))
for path, mode in [("new.txt", "w"), ("../outside.txt", "r"), ("missing.txt", "r")]:
    try:
        open(here / path, mode)
    except OSError as error:
        seen.append(type(error).__name__)

@policy
@dataclass
class Files:
    def evaluate(self, call, context):
        try:
            open(here / "lists/b.txt")
        except FileNotFoundError:
            return deny("saw", " ".join(seen))
"#;

#[test]
#[ignore = "needs scripts/toolchains"]
fn a_python_build_reads_the_projects_files_as_they_are_now() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = &scratch.path().join("project");
    policy(&["new", "--lang", "python"], dir);
    fs::create_dir(dir.join("lists")).unwrap();
    let large = "a".repeat(3 << 20);
    for (file, text) in [
        ("../outside.txt", ""),
        ("lists/b.txt", "-old"),
        ("lists/a.txt", &large),
        ("settings.json", "{}"),
        ("policy.py", READS_FILES_AS_IT_IS_BUILT),
    ] {
        fs::write(dir.join(file), text).unwrap();
    }
    let first = policy(&["build"], dir).stdout;
    assert_eq!(policy(&["build"], dir).stdout, first, "the same source gives the same digest");

    fs::write(dir.join("lists/b.txt"), "-new").unwrap();
    let message = "a.txt b.txt new 1/2 3145728 OSError PermissionError FileNotFoundError";
    let expect = json!({"verdict": "deny", "code": "saw", "message": message});
    let case = json!({"tool": "find_order", "arguments": {"order": "a"}, "expect": expect});
    fs::write(dir.join("tests.yaml"), format!("cases: [{case}]")).unwrap();
    policy(&["build"], dir);
    assert_mentions(policy(&["test"], dir).stdout, "1 passed, 0 failed");

    for (source, expected) in [
        ("\n\ndef f(:\n", "policy.py:3: SyntaxError"),
        ("\nimport absent\n", "policy.py:2: ModuleNotFoundError: No module named 'absent'"),
        ("raise SystemExit(3)\n", "policy.py:1: SystemExit: 3"),
    ] {
        fs::write(dir.join("policy.py"), source).unwrap();
        assert_mentions(try_policy(&["build"], dir).stderr, expected);
    }
}

#[test]
#[ignore = "needs scripts/build-examples and LOCKGATE_PUBLIC_DATA"]
fn each_built_example_gets_opas_verdicts() {
    for language in ["c", "go", "typescript", "python"] {
        assert_airline_verdicts(&format!("examples/airline-{language}"));
    }
}
