//! The policies, bundles and tool sets that come inside the binary.

use lockgate_gate::Name;

use crate::{Bundle, PolicyFiles};

pub const PREFIX: &str = "builtin:";

static REGO: &[u8] = include_bytes!("../../../plugins/rego/rego.wasm");
static CEDAR: &[u8] = include_bytes!("../../../plugins/cedar/cedar.wasm");
static RULES: &[u8] = include_bytes!("../../../plugins/rules/rules.wasm");
static TOOL_PERMISSIONS: &[u8] =
    include_bytes!("../../../plugins/tool-permissions/tool_permissions.wasm");
const CODING_RULES: &str = include_str!("../../../plugins/coding/rules.yaml");
const ASK_RULES: &str =
    "default: {verdict: ask, name: always_ask, reason: every call needs approval}\nrules: []\n";
const PLATFORM_TOOLS: &str = include_str!("../../../plugins/platform/tools.json");
const CODING_TOOLS: &str = include_str!("../../../plugins/coding/tools.json");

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
    let list = match name {
        "builtin:coding" => CODING_TOOLS,
        "builtin:platform" => PLATFORM_TOOLS,
        _ => "",
    };
    let found = list.find('[').zip(list.rfind(']')).map(|(from, to)| &list[from..=to]);
    let known = "`builtin:coding` and `builtin:platform`";
    found.ok_or(NoSuchBuiltin { kind: "tool set", name: name.into(), known })
}
