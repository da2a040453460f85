//! The policies, bundles and tool sets that come inside the binary.

use std::sync::LazyLock;

use lockgate_gate::{Digest, Name};

use crate::{Bundle, LOCK_FILE, PolicyFiles};

pub const PREFIX: &str = "builtin:";

static REGO: &[u8] = include_bytes!("../../../plugins/rego/rego.wasm");
static CEDAR: &[u8] = include_bytes!("../../../plugins/cedar/cedar.wasm");
static RULES: &[u8] = include_bytes!("../../../plugins/rules/rules.wasm");
static TOOL_PERMISSIONS: &[u8] =
    include_bytes!("../../../plugins/tool-permissions/tool_permissions.wasm");
/// The modules of earlier releases, which a `bundle.lock` may pin.
static RELEASED: [(&str, &[u8]); 4] = [
    ("builtin:rego", include_bytes!("../../../plugins/released/0.1.0/rego.wasm")),
    ("builtin:cedar", include_bytes!("../../../plugins/released/0.1.0/cedar.wasm")),
    ("builtin:rules", include_bytes!("../../../plugins/released/0.1.0/rules.wasm")),
    (
        "builtin:tool-permissions",
        include_bytes!("../../../plugins/released/0.1.0/tool_permissions.wasm"),
    ),
];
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

/// The version of a module that has this digest, the present one or a released one.
pub(crate) fn pinned_module(name: &str, pin: Digest) -> Option<&'static [u8]> {
    versions(name).find(|bytes| Digest::of(bytes) == pin)
}

/// Whether this is the digest of `builtin:tool-permissions`, in any release.
pub fn applies_permission_policies(module: Digest) -> bool {
    static DIGESTS: LazyLock<Vec<Digest>> =
        LazyLock::new(|| versions("builtin:tool-permissions").map(Digest::of).collect());
    DIGESTS.contains(&module)
}

/// What to tell the user, if this is a released built-in that has faults which the present one lacks.
pub fn outdated(module: Digest) -> Option<String> {
    static DIGESTS: LazyLock<Vec<(&str, Digest)>> = LazyLock::new(|| {
        let checked = RELEASED.iter().filter(|(name, _)| *name != "builtin:tool-permissions");
        checked.map(|(name, bytes)| (*name, Digest::of(bytes))).collect()
    });
    let (name, _) = DIGESTS.iter().find(|(_, digest)| *digest == module)?;
    Some(format!(
        "this is an earlier `{name}`, which is not checked for mistakes and rounds decimals; to take \
         the present one, remove its line from {LOCK_FILE}"
    ))
}

fn versions(name: &str) -> impl Iterator<Item = &'static [u8]> {
    let released = RELEASED.iter().filter(move |(known, _)| *known == name);
    module(name).into_iter().chain(released.map(|(_, bytes)| *bytes))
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
