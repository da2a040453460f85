//! A copy of the refunds example that a test can edit.

use std::{fs, path::PathBuf};

use lockgate_engine::Bundle;
use serde_json::json;
use tempfile::TempDir;

use super::repository;

/// It holds for any daily limit from 10 on.
const TESTS: &str = "cases:
  - {name: small, tool: refund, arguments: {customer: a, amount: 10}, expect: allow}
  - {name: again, tool: refund, arguments: {customer: a, amount: 10}, expect: allow}
";

pub struct BundleDir {
    pub root: TempDir,
    pub path: PathBuf,
}

impl BundleDir {
    pub fn new(daily_limit: u64) -> Self {
        let root = TempDir::new().unwrap();
        let dir = Self { path: root.path().join("bundle"), root };
        fs::create_dir(&dir.path).unwrap();
        for file in ["bundle.toml", "refunds.wasm", "tools.json"] {
            fs::copy(repository().join("examples/refunds").join(file), dir.path.join(file))
                .unwrap();
        }
        dir.write("tests.yaml", TESTS);
        dir.set_limit(daily_limit);
        dir
    }

    pub fn limits(daily_limit: u64) -> String {
        json!({"daily_limit": daily_limit, "ask_above": 200}).to_string() + "\n"
    }

    /// Returns the new digest.
    pub fn set_limit(&self, daily_limit: u64) -> String {
        self.write("limits.json", &Self::limits(daily_limit));
        self.digest()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.path.join(file), text).unwrap();
    }

    pub fn digest(&self) -> String {
        Bundle::read_dir(&self.path, &Default::default()).unwrap().reference().digest.to_string()
    }

    pub fn arg(&self) -> &str {
        self.path.to_str().unwrap()
    }

    /// A path outside the bundle.
    pub fn beside(&self, name: &str) -> String {
        self.root.path().join(name).display().to_string()
    }
}
