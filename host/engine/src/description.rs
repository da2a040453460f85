//! Reads `bundle.toml` and `bundle.lock`, and the modules and settings that they name.

use std::{collections::BTreeMap, path::Path};

use lockgate_gate::{Digest, GuestLimits, Name};
use serde::{Deserialize, de::DeserializeOwned};
use toml::Spanned;

use crate::{
    Bundle, BundleError, Source, builtin,
    bundle::{Bytes, POLICIES_MAX, PolicyParts},
};

pub(crate) const DESCRIPTION_FILE: &str = "bundle.toml";
pub const LOCK_FILE: &str = "bundle.lock";
pub const REGISTRY_PREFIX: &str = "oci://";
const DESCRIPTION_BYTES_MAX: usize = 1 << 20;
const SETTINGS_BYTES_MAX: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    name: Name,
    #[serde(default)]
    policy: Vec<PolicyTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyTable {
    name: Spanned<Name>,
    module: Spanned<String>,
    settings: Option<Spanned<String>>,
    counters: Option<Name>,
}

/// The digest of each built-in module, by name.
type Pins = BTreeMap<String, Digest>;

impl Bundle {
    /// Reads `bundle.toml` in `path`, and the files that it names.
    pub fn read_dir(path: &Path, limits: &GuestLimits) -> Result<Self, BundleError> {
        Source::dir(path, limits)?.bundle()
    }
}

impl Source<'_> {
    pub fn bundle(&mut self) -> Result<Bundle, BundleError> {
        let (description, text) = self.description()?;
        let pins = self.toml::<Pins>(LOCK_FILE)?.unwrap_or_default().0;
        let mut policies: Vec<PolicyParts> = Vec::new();
        for table in description.policy {
            let at = |source: &Self, offset: usize, problem: String| {
                source.error_at(DESCRIPTION_FILE, text.as_bytes(), offset, problem)
            };
            let name = table.name.get_ref().clone();
            if policies.iter().any(|earlier| earlier.name == name) {
                let problem = format!("two policies are named `{name}`");
                return Err(at(self, table.name.span().start, problem));
            }
            let module = self.module(table.module.get_ref(), &pins).map_err(|problem| {
                let mut error = at(self, table.module.span().start, problem);
                error.is_from_a_registry = table.module.get_ref().starts_with(REGISTRY_PREFIX);
                error
            })?;
            let settings = table.settings.map(|file| {
                self.read(file.get_ref(), SETTINGS_BYTES_MAX)
                    .map_err(|error| at(self, file.span().start, unreadable(file.get_ref(), error)))
            });
            let settings = settings.transpose()?.unwrap_or_default();
            policies.push(PolicyParts { name, module, settings, counters: table.counters });
        }
        Bundle::of_shared(description.name, policies)
    }

    /// What `bundle.lock` should hold, if the bundle uses a built-in module that is not yet pinned.
    pub fn missing_lock(&mut self) -> Result<Option<String>, BundleError> {
        let mut pins = self.toml::<Pins>(LOCK_FILE)?.unwrap_or_default().0;
        let pinned = pins.len();
        for table in self.description()?.0.policy {
            if let Ok(module) = builtin::module(table.module.get_ref()) {
                pins.entry(table.module.into_inner()).or_insert_with(|| Digest::of(module));
            }
        }
        let lines = pins.iter().map(|(name, digest)| format!("{name:?} = \"{digest}\"\n"));
        let heading =
            "# Written by `lockgate bundle pack`. Remove a line to take this Lockgate's version.\n";
        Ok((pins.len() > pinned).then(|| heading.to_owned() + &lines.collect::<String>()))
    }

    fn description(&mut self) -> Result<(Description, String), BundleError> {
        let problem = match self.toml::<Description>(DESCRIPTION_FILE)? {
            Some(found) if (1..=POLICIES_MAX).contains(&found.0.policy.len()) => return Ok(found),
            Some(_) => format!("a bundle has 1 to {POLICIES_MAX} [[policy]] tables"),
            None => "there is no such file".into(),
        };
        Err(BundleError::new(self.place(DESCRIPTION_FILE), problem))
    }

    fn toml<T: DeserializeOwned>(
        &mut self,
        name: &str,
    ) -> Result<Option<(T, String)>, BundleError> {
        let Some(text) = self.text(name, DESCRIPTION_BYTES_MAX)? else { return Ok(None) };
        let value = toml::from_str(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            self.error_at(name, text.as_bytes(), offset, error.message())
        })?;
        Ok(Some((value, text)))
    }

    fn module(&mut self, name: &str, pins: &Pins) -> Result<Bytes, String> {
        if name.starts_with(builtin::PREFIX) {
            let module = builtin::module(name).map_err(|error| error.to_string())?;
            let Some(pin) = pins.get(name) else { return Ok(module.into()) };
            return builtin::pinned_module(name, *pin).map(Into::into).ok_or_else(|| {
                format!(
                    "{LOCK_FILE} pins `{name}` to {pin}, which this Lockgate does not have: use the \
                     packed bundle, or remove that line to take this Lockgate's version"
                )
            });
        }
        let read = match name.strip_prefix(REGISTRY_PREFIX).map(|rest| rest.rsplit_once('@')) {
            None => self.read(name, self.limits.module_bytes),
            Some(Some((_, pin))) if pin.parse::<Digest>().is_ok() => self.fetch(name),
            Some(_) => {
                return Err(
                    "a module in a registry must be pinned, with `@sha256:…` at the end".into()
                );
            }
        };
        read.map_err(|error| unreadable(name, error))
    }
}

pub(crate) fn unreadable(name: &str, error: std::io::Error) -> String {
    format!("cannot read `{}`: {error}", name.escape_debug())
}
