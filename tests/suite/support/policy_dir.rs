//! A bundle of one policy, written for a payments team's tools.

use std::{fs, path::PathBuf};

use lockgate_engine::Bundle;
use serde_json::Value;
use tempfile::TempDir;

use super::{Output, lockgate};

pub const PAYMENTS_TOOLS: &str = include_str!("../../cases/payments-tools.json");

pub struct PolicyDir {
    pub root: TempDir,
    pub path: PathBuf,
}

impl PolicyDir {
    pub fn new(module: &str, settings: &str, files: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        let dir = Self { path: root.path().join("payments"), root };
        let policy = format!("name = \"limits\"\nmodule = {module:?}\nsettings = {settings:?}\n");
        dir.write("bundle.toml", &format!("name = \"payments\"\n\n[[policy]]\n{policy}"));
        dir.write("tools.json", PAYMENTS_TOOLS);
        fs::write(dir.root.path().join("tools.json"), PAYMENTS_TOOLS).unwrap();
        files.iter().for_each(|(name, text)| dir.write(name, text));
        dir
    }

    pub fn of_rules(rules: &str) -> Self {
        Self::new("builtin:rules", "rules.yaml", &[("rules.yaml", rules)])
    }

    pub fn write(&self, name: &str, text: &str) {
        let file = self.path.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    pub fn without_contract(self) -> Self {
        fs::remove_file(self.path.join("tools.json")).unwrap();
        self
    }

    pub fn arg(&self) -> &str {
        self.path.to_str().unwrap()
    }

    pub fn bundle(&self) -> Bundle {
        Bundle::read_dir(&self.path, &Default::default()).unwrap()
    }

    /// A command in the directory above, which has a copy of the tools too.
    pub fn run(&self, args: &[&str], input: &str) -> Output {
        Output::of(lockgate(args).current_dir(self.root.path()), input)
    }

    /// The calls share a run.
    pub fn check(&self, calls: &[Value]) -> Output {
        let lines: String = calls.iter().map(|call| format!("{call}\n")).collect();
        self.run(&["check", "--json", "--bundle", "payments", "--tools", "tools.json", "-"], &lines)
    }
}
