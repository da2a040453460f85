//! The policies, bundles and tool sets that come inside the binary.

use std::sync::LazyLock;

use lockgate_gate::{Digest, Name, Platform};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Bundle, PolicyFiles};

pub const PREFIX: &str = "builtin:";

static REGO: &[u8] = include_bytes!("../../../plugins/rego/rego.wasm");
static CEDAR: &[u8] = include_bytes!("../../../plugins/cedar/cedar.wasm");
static RULES: &[u8] = include_bytes!("../../../plugins/rules/rules.wasm");
static TOOL_PERMISSIONS: &[u8] =
    include_bytes!("../../../plugins/tool-permissions/tool_permissions.wasm");
/// The digests of `builtin:tool-permissions` in earlier releases. Stored and packed bundles hold
/// those modules, which still apply a tool's permission policy.
const EARLIER_TOOL_PERMISSIONS: [&str; 1] =
    ["sha256:de36826a0ea447e3259a7f5483b33f66afca3ada92d3bf25917842139670f189"];
/// The digests of the modules of 0.1.0 that a stored or packed bundle is warned about.
const OUTDATED: [(&str, &str); 3] = [
    ("builtin:rego", "sha256:f235405402cad64dd34d3f405d15ee49276ee8b727cb3372cdb2683296fc93f7"),
    ("builtin:cedar", "sha256:c91421afe81f73449ada9b7bf37e5b87d7348d1346fac7c8b79827647e0392b9"),
    ("builtin:rules", "sha256:e5b40eb050c63464d610c037892b66df29dfa57005303cca25589b6ccc79e8f3"),
];
const CODING_RULES: &str = include_str!("../../../plugins/coding/rules.yaml");
const ASK_RULES: &str =
    "default: {verdict: ask, name: always_ask, reason: every call needs approval}\nrules: []\n";
const PLATFORM_TOOLS: &str = include_str!("../../../plugins/platform/tools.json");
const CODING_TOOLS: &str = include_str!("../../../plugins/coding/tools.json");

/// What the gate must know about the tools of `builtin:platform`. Recorded verdicts depend on it,
/// so a change here makes earlier runs replay differently.
pub const PLATFORM: Platform = Platform {
    always_offered: &["escalate", "finish"],
    // No definition can take a built-in tool's name, so no other tool gets this exemption.
    install_nothing: &["read_loop"],
    automation_permissions_argument: "permissions",
};

/// The JSON Schema of `builtin:rules`' settings, for editors.
pub const RULES_SCHEMA: &str = include_str!("../../../plugins/rules/rules.schema.json");

/// `builtin:coding` as a directory that a user can edit.
pub const CODING_FILES: [(&str, &str); 4] = [
    ("bundle.toml", include_str!("../../../plugins/coding/bundle.toml")),
    ("rules.yaml", CODING_RULES),
    ("rules.schema.json", RULES_SCHEMA),
    ("tools.json", CODING_TOOLS),
];

#[derive(Debug, thiserror::Error)]
#[error("there is no built-in {kind} `{}`; try {known}", .name.escape_debug())]
pub struct NoSuchBuiltin {
    kind: &'static str,
    name: String,
    known: &'static str,
}

pub fn module(name: &str) -> Result<&'static [u8], NoSuchBuiltin> {
    let known = "`builtin:rules`, `builtin:rego`, `builtin:cedar` and `builtin:tool-permissions`";
    match name {
        "builtin:rules" => Ok(RULES),
        "builtin:rego" => Ok(REGO),
        "builtin:cedar" => Ok(CEDAR),
        "builtin:tool-permissions" => Ok(TOOL_PERMISSIONS),
        _ => Err(NoSuchBuiltin { kind: "policy", name: name.into(), known }),
    }
}

pub fn is_module(bytes: &[u8]) -> bool {
    [RULES, REGO, CEDAR, TOOL_PERMISSIONS].contains(&bytes)
}

/// Whether this is the digest of `builtin:tool-permissions`, in any release.
pub fn applies_permission_policies(module: Digest) -> bool {
    static CURRENT: LazyLock<Digest> = LazyLock::new(|| Digest::of(TOOL_PERMISSIONS));
    module == *CURRENT || EARLIER_TOOL_PERMISSIONS.contains(&module.to_string().as_str())
}

/// A warning for the user, if this is an earlier built-in module with faults that are now fixed.
pub fn outdated(module: Digest) -> Option<String> {
    let module = module.to_string();
    let (name, _) = OUTDATED.iter().find(|(_, digest)| *digest == module)?;
    Some(format!(
        "this is an earlier `{name}`, which is not checked for mistakes and rounds decimals; to take \
         the present one, pack or push the bundle again from a directory that names `{name}`"
    ))
}

pub fn bundle(name: &str) -> Result<Bundle, NoSuchBuiltin> {
    let of_one = |name, policy, module: &[u8], settings: &str| {
        let policy = PolicyFiles {
            name: Name::constant(policy),
            module: module.into(),
            settings: settings.into(),
        };
        Bundle::new(Name::constant(name), vec![policy]).ok()
    };
    let found = match name {
        "builtin:coding" => of_one("coding", "rules", RULES, CODING_RULES),
        "builtin:ask" => of_one("ask", "rules", RULES, ASK_RULES),
        "builtin:tool-permissions" => {
            of_one("tool-permissions", "permissions", TOOL_PERMISSIONS, "")
        }
        _ => None,
    };
    let known = "`builtin:coding`, `builtin:ask` and `builtin:tool-permissions`";
    found.ok_or(NoSuchBuiltin { kind: "bundle", name: name.into(), known })
}

/// The array of tools, as JSON.
pub fn tools(name: &str) -> Result<&'static str, NoSuchBuiltin> {
    #[derive(Deserialize)]
    struct File<'a> {
        #[serde(borrow)]
        tools: &'a RawValue,
    }
    let text = match name {
        "builtin:coding" => Some(CODING_TOOLS),
        "builtin:platform" => Some(PLATFORM_TOOLS),
        _ => None,
    };
    let file = text.and_then(|text| serde_json::from_str::<File<'static>>(text).ok());
    let found = file.map(|file| file.tools.get());
    let known = "`builtin:coding` and `builtin:platform`";
    found.ok_or(NoSuchBuiltin { kind: "tool set", name: name.into(), known })
}
