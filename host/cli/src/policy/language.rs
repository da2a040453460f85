//! Each language's starting files and SDK, which the binary carries.

use std::path::Path;

use anyhow::Result;
use lockgate_engine::builtin;

use crate::write;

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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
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
    /// The one that `dir` must be compiled from, if any.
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

    /// The file that an author edits.
    pub fn source(self) -> &'static str {
        self.template()[0].0
    }

    pub fn description(self, name: &str) -> String {
        let (module, settings) =
            self.builtin().map_or((MODULE, "settings.json"), |m| (m, self.source()));
        format!(
            "name = \"{name}\"\n\n[[policy]]\nname = \"main\"\nmodule = \"{module}\"\nsettings = \"{settings}\"\n"
        )
    }

    pub fn project(self) -> Vec<(&'static str, &'static str)> {
        let common: Files = embedded!("templates/common": "tests.yaml", "tools.json");
        let more: Files = match self {
            Self::Rules => &[("rules.schema.json", builtin::RULES_SCHEMA)],
            Self::Rego | Self::Cedar => &[],
            _ => embedded!("templates/common": "settings.json", ".gitignore" from "gitignore"),
        };
        [self.template(), common, more].concat()
    }

    pub fn sdk_dir(self) -> &'static str {
        if self == Self::Python { "lockgate_policy" } else { "sdk" }
    }

    pub fn write_sdk(self, dir: &Path) -> Result<()> {
        let sdk: Files = match self {
            Self::Rust => {
                embedded!("rust": "Cargo.toml" from "../templates/rust/sdk.toml.in", "src/lib.rs",
                "src/call.rs", "src/context.rs", "src/facts.rs", "src/guest.rs", "src/permissions.rs", "src/testing.rs", "src/verdict.rs")
            }
            Self::Python => {
                embedded!("python/lockgate_policy": "__init__.py", "facts.py", "_parse.py", "_guest.py", "py.typed")
            }
            Self::Typescript => {
                embedded!("typescript": "index.ts", "facts.ts", "guest.ts", "host.d.ts", "bundle.config.mjs")
            }
            Self::Go => {
                embedded!("go": "policy.go", "context.go", "keys.go", "verdict.go", "guest_wasip1.go")
            }
            Self::C => embedded!("c": "lockgate.h", "guest.c", "json.c"),
            Self::Rules | Self::Rego | Self::Cedar => return Ok(()),
        };
        write::new_dir(
            &dir.join(self.sdk_dir()),
            sdk.iter().copied().chain([("wit/policy.wit", WIT)]),
        )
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
            Self::Rego => embedded!("templates/rego": "policy.rego"),
            Self::Cedar => embedded!("templates/cedar": "policy.cedar"),
        }
    }
}
