//! From an edit of a Python policy to its test's result, in CPU time.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{Args, Targets, stats::median, usage::cpu_seconds_of_children};

struct Project {
    dir: PathBuf,
    source: String,
    /// A `PATH` that has componentize-py.
    path: String,
    edits: usize,
}

pub fn measure(args: &Args, scratch: &Path, targets: &mut Targets) -> Result<()> {
    let mut project = Project::copy_example(args, scratch)?;
    let (before, name) = match &args.earlier {
        Some(earlier) => (earlier, "the earlier build"),
        None => (&args.lockgate, "an empty cache"),
    };
    let warm = scratch.join("warm");
    println!("CPU seconds of `policy build` and `policy test`, after an edit to policy.py");
    project.edit_and_test("the first build", &args.lockgate, &warm)?;
    let mut ratios = Vec::new();
    for round in 0..args.rounds {
        let empty = scratch.join(format!("empty-{round}"));
        let cold = project.edit_and_test(name, before, &empty)?;
        ratios.push(project.edit_and_test("a later build", &args.lockgate, &warm)? / cold);
    }
    let what = format!("from a Python edit to its test's result, over the same with {name}");
    targets.at_most(&what, median(ratios), 0.25);
    Ok(())
}

impl Project {
    fn copy_example(args: &Args, scratch: &Path) -> Result<Self> {
        let (example, dir) = (args.bundle.with_file_name("airline-python"), scratch.join("policy"));
        fs::create_dir(&dir)?;
        for file in ["bundle.toml", "limits.json", "tools.json"] {
            fs::copy(example.join(file), dir.join(file))?;
        }
        let toolchains = example.join("../../scripts/toolchains");
        let path = Command::new(toolchains).args(["printenv", "PATH"]).output()?;
        ensure!(path.status.success(), "{path:?}");
        let path = String::from_utf8(path.stdout)?.trim_end().to_owned();
        Ok(Self { dir, source: fs::read_to_string(example.join("policy.py"))?, path, edits: 0 })
    }

    /// Each edit gives a reason a new code, which the test expects. Returns the CPU seconds.
    fn edit_and_test(&mut self, name: &str, lockgate: &Path, cache: &Path) -> Result<f64> {
        self.edits += 1;
        let code = format!("edit_{}", self.edits);
        let source = self.source.replace("\"cancellation\"", &format!("\"{code}\""));
        fs::write(self.dir.join("policy.py"), source)?;
        let case = serde_json::json!({
            "tool": "cancel_reservation",
            "arguments": {"reservation_id": "A"},
            "expect": {"verdict": "ask", "code": code},
        });
        fs::write(self.dir.join("tests.yaml"), format!("cases: [{case}]"))?;

        let run = |step: &str, expected: &str| {
            let mut command = Command::new(lockgate);
            command.args(["policy", step]).arg(&self.dir);
            command.env("PATH", &self.path).env("LOCKGATE_CACHE_DIR", cache);
            let (start, output) = (cpu_seconds_of_children()?, command.output()?);
            ensure!(String::from_utf8_lossy(&output.stdout).contains(expected), "{output:?}");
            Ok(cpu_seconds_of_children()? - start)
        };
        let (build, test) = (run("build", "policy.wasm")?, run("test", "1 passed, 0 failed")?);
        println!("{name:<22}{build:>8.1}{test:>8.1}");
        Ok(build + test)
    }
}
