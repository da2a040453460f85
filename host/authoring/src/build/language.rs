//! Each language's starting files and SDK, which the binary carries.

use std::path::Path;

use anyhow::Result;
use lockgate_engine::builtin;

use lockgate_files::write;

use super::rust;

pub const WIT: &str = include_str!("../../../../wit/policy.wit");
pub const MODULE: &str = "policy.wasm";

/// A list of names and texts, from a directory of `sdk/policy`.
macro_rules! embedded {
    ($dir:literal: $($name:literal $(from $source:literal)?),+) => {
        &[$(($name, embedded!(@text $dir, $name $(, $source)?))),+]
    };
    (@text $dir:literal, $name:literal) => { embedded!(@text $dir, $name, $name) };
    (@text $dir:literal, $name:literal, $source:literal) => {
        include_str!(concat!("../../../../sdk/policy/", $dir, "/", $source))
    };
}

type Files = &'static [(&'static str, &'static str)];

/// The widest world that a guest fills. A project keeps the SDK that it started with, and an early
/// one has fewer exports.
pub fn world(has_export: impl Fn(&str) -> bool) -> &'static str {
    let worlds = [("needs", "observing-policy"), ("describe", "described-policy")];
    worlds.into_iter().find(|(export, _)| has_export(export)).map_or("policy", |(_, world)| world)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    Python,
    Typescript,
    Go,
    C,
    Rules,
    Rego,
    Cedar,
}

impl Language {
    /// Each language, by the name that a user gives it.
    pub const NAMED: [(&str, Self); 8] = [
        ("rust", Self::Rust),
        ("python", Self::Python),
        ("typescript", Self::Typescript),
        ("go", Self::Go),
        ("c", Self::C),
        ("rules", Self::Rules),
        ("rego", Self::Rego),
        ("cedar", Self::Cedar),
    ];

    /// The language that `dir` must be compiled from, if any.
    pub fn of(dir: &Path) -> Option<Self> {
        let marks = [
            (Self::Rust, "Cargo.toml"),
            (Self::Go, "go.mod"),
            (Self::Python, "policy.py"),
            (Self::Typescript, "policy.ts"),
            (Self::C, "policy.c"),
        ];
        marks.into_iter().find(|(_, mark)| dir.join(mark).is_file()).map(|(language, _)| language)
    }

    /// The name of the module that `dir` is compiled to.
    pub(super) fn module(self, dir: &Path) -> String {
        let of_crate = (self == Self::Rust).then(|| rust::module_name(dir));
        of_crate.flatten().unwrap_or(MODULE.into())
    }

    /// The file that an author edits.
    pub(super) fn source(self) -> &'static str {
        self.template()[0].0
    }

    /// The text of a new `bundle.toml`.
    pub(super) fn bundle_toml(self, name: &str) -> String {
        let own = if self == Self::Rego { "policy" } else { self.source() };
        let (module, settings) = self.builtin().map_or((MODULE, "settings.json"), |m| (m, own));
        format!(
            "name = \"{name}\"\n\n[[policy]]\nname = \"main\"\nmodule = \"{module}\"\nsettings = \"{settings}\"\n"
        )
    }

    pub(super) fn project(self) -> Vec<(&'static str, &'static str)> {
        let common: Files = embedded!("templates/common": "tests.yaml", "tools.json");
        let more: Files = match self {
            Self::Rules => &[("rules.schema.json", builtin::RULES_SCHEMA)],
            Self::Rego | Self::Cedar => &[],
            _ => embedded!("templates/common": "settings.json", ".gitignore" from "gitignore"),
        };
        [self.template(), common, more].concat()
    }

    pub(super) fn sdk_dir(self) -> &'static str {
        if self == Self::Python { "lockgate_policy" } else { "sdk" }
    }

    pub(super) fn write_sdk(self, dir: &Path) -> Result<()> {
        let sdk: Files = match self {
            Self::Rust => {
                embedded!("rust": "Cargo.toml" from "../templates/rust/sdk.toml.in", "src/lib.rs",
                "src/call.rs", "src/context.rs", "src/decimal.rs", "src/description.rs", "src/facts.rs",
                "src/files.rs", "src/guest.rs", "src/history.rs", "src/mismatch.rs", "src/needs.rs",
                "src/permissions.rs", "src/results.rs", "src/shape.rs", "src/tables.rs", "src/test_inputs.rs",
                "src/testing.rs", "src/time.rs", "src/tools.rs", "src/verdict.rs")
            }
            Self::Python => {
                embedded!("python/lockgate_policy": "__init__.py", "facts.py", "history.py", "results.py",
                "tables.py", "_needs.py", "_parse.py", "_tools.py", "_guest.py", "py.typed")
            }
            Self::Typescript => {
                embedded!("typescript": "index.ts", "decimal.ts", "facts.ts", "history.ts", "needs.ts",
                "results.ts", "shape.ts", "tables.ts", "tools.ts", "guest.ts", "host.d.ts", "bundle.config.mjs")
            }
            Self::Go => {
                embedded!("go": "policy.go", "context.go", "decimal.go", "describe.go", "history.go",
                "keys.go", "needs.go", "results.go", "tools.go", "verdict.go", "guest_wasip1.go",
                "observing_wasip1.go")
            }
            Self::C => {
                embedded!("c": "lockgate.h", "handler.h", "history.h", "internal.h", "results.h",
                "decimal.c", "guest.c", "history.c", "json.c", "needs.c", "results.c", "tools.c", "write.c")
            }
            Self::Rules | Self::Rego | Self::Cedar => return Ok(()),
        };
        Ok(write::new_dir(
            &dir.join(self.sdk_dir()),
            sdk.iter().copied().chain([("wit/policy.wit", WIT)]),
        )?)
    }

    fn builtin(self) -> Option<&'static str> {
        match self {
            Self::Rules => Some("builtin:rules"),
            Self::Rego => Some("builtin:rego"),
            Self::Cedar => Some("builtin:cedar"),
            _ => None,
        }
    }

    fn template(self) -> Files {
        match self {
            Self::Rust => {
                embedded!("templates/rust": "src/lib.rs", "Cargo.toml" from "Cargo.toml.in")
            }
            Self::Python => embedded!("templates/python": "policy.py"),
            Self::Typescript => embedded!("templates/typescript": "policy.ts", "tsconfig.json"),
            Self::Go => embedded!("templates/go": "policy.go", "go.mod"),
            Self::C => embedded!("templates/c": "policy.c"),
            Self::Rules => embedded!("templates/rules": "rules.yaml"),
            Self::Rego => {
                embedded!("templates/rego": "policy/main.rego", "policy/main_test.rego", "policy/lockgate.rego")
            }
            Self::Cedar => embedded!("templates/cedar": "policy.cedar"),
        }
    }
}
