//! Reads `bundle.toml` and `bundle.lock`, and the modules and settings that they name.

use std::{collections::BTreeMap, path::Path};

use lockgate_gate::{Digest, GuestLimits, Name};
use serde::{Deserialize, de::DeserializeOwned};
use toml::Spanned;

use crate::{
    Bundle, BundleError, Source, builtin,
    bundle::{Bytes, POLICIES_MAX, PolicyParts},
    origin::Origin,
    settings::Settings,
};

pub(crate) const DESCRIPTION_FILE: &str = "bundle.toml";
pub const CONTRACT_FILE: &str = "tools.json";
pub const LOCK_FILE: &str = "bundle.lock";
pub const REGISTRY_PREFIX: &str = "oci://";
const DESCRIPTION_BYTES_MAX: usize = 1 << 20;
const CONTRACT_BYTES_MAX: usize = 32 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    name: Name,
    #[serde(default)]
    tables: Vec<Name>,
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
    /// The Rego package that decides.
    package: Option<Spanned<String>>,
    /// A mistake that TOML invites: a key at the end of the file belongs to the last `[[policy]]`.
    tables: Option<Spanned<toml::Value>>,
}

/// What a bundle's policies get as their settings.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Deciding,
    /// Only the Rego policies that have tests of their own, each with those.
    Testing,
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
    /// Reads the policies and the contract, without the tests or signatures.
    pub fn bundle(&mut self) -> Result<Bundle, BundleError> {
        let (name, policies, tables) = self.policies(Purpose::Deciding)?;
        let mut bundle = Bundle::of_shared(name, policies, tables)?;
        bundle.shown.clone_from(&self.shown);
        Ok(bundle.with_contract(self.text(CONTRACT_FILE, CONTRACT_BYTES_MAX)?.as_deref()))
    }

    /// A bundle of the policies that have `_test.rego` files, with those among their settings.
    #[doc(hidden)]
    pub fn rego_test_bundle(&mut self) -> Result<Option<Bundle>, BundleError> {
        let (name, policies, tables) = self.policies(Purpose::Testing)?;
        (!policies.is_empty()).then(|| Bundle::of_shared(name, policies, tables)).transpose()
    }

    fn policies(
        &mut self,
        purpose: Purpose,
    ) -> Result<(Name, Vec<PolicyParts>, Vec<Name>), BundleError> {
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
            if let Some(tables) = &table.tables {
                let problem = "`tables` is the bundle's: move it above the first [[policy]]";
                return Err(at(self, tables.span().start, problem.into()));
            }
            let may_be_rego = table.module.get_ref() == "builtin:rego"
                || !table.module.get_ref().starts_with(builtin::PREFIX);
            if let Some(package) = table.package.as_ref().filter(|_| !may_be_rego) {
                return Err(at(self, package.span().start, "`package` is for Rego".into()));
            }
            let settings = match &table.settings {
                Some(path) => {
                    let wanted = Settings {
                        module: table.module.get_ref(),
                        path: path.get_ref(),
                        package: table.package.as_ref().map(|name| name.get_ref().as_str()),
                    };
                    let is_rego = table.module.get_ref() == "builtin:rego"
                        || (may_be_rego
                            && (wanted.path.ends_with(".rego") || self.is_dir(wanted.path)));
                    let read = match purpose {
                        Purpose::Deciding => self.settings(&wanted).map(Some),
                        Purpose::Testing if is_rego => self.settings_with_tests(&wanted),
                        Purpose::Testing => Ok(None),
                    };
                    read.map_err(|error| {
                        at(self, path.span().start, unreadable(wanted.path, error))
                    })?
                }
                None => (purpose == Purpose::Deciding).then(Bytes::default),
            };
            let Some(settings) = settings else { continue };
            let module = self.module(table.module.get_ref(), &pins).map_err(|problem| {
                let mut error = at(self, table.module.span().start, problem);
                error.is_from_a_registry = table.module.get_ref().starts_with(REGISTRY_PREFIX);
                error
            })?;
            let origin = Some(self.origin(&table));
            policies.push(PolicyParts { name, module, settings, counters: table.counters, origin });
        }
        Ok((description.name, policies, description.tables))
    }

    fn origin(&self, table: &PolicyTable) -> Origin {
        let (module, name) =
            (table.module.get_ref(), table.settings.as_ref().map(Spanned::get_ref));
        let settings = name.map(|name| self.shown.join(name));
        let is_source = |name: &String| {
            module.starts_with(builtin::PREFIX)
                || name.ends_with(".rego")
                || name.ends_with(".cedar")
        };
        let (main_file, dir) = match name.zip(settings.clone()) {
            Some((name, path)) if self.is_dir(name) => (path.clone(), path),
            Some((name, path)) if is_source(name) => (path.clone(), path.with_file_name("")),
            _ => (self.shown.join(module), self.shown.clone()),
        };
        Origin { main_file, dir, settings }
    }

    /// What `bundle.lock` should hold, if the bundle uses a built-in module that is not yet pinned.
    #[doc(hidden)]
    pub fn missing_lock(&mut self) -> Result<Option<String>, BundleError> {
        let mut pins = self.toml::<Pins>(LOCK_FILE)?.unwrap_or_default().0;
        let pinned = pins.len();
        for (name, digest) in self.current_pins()? {
            pins.entry(name).or_insert(digest);
        }
        Ok((pins.len() > pinned).then(|| lock_text(&pins)))
    }

    /// A `bundle.lock` that pins this Lockgate's version of each built-in module that the bundle uses.
    #[doc(hidden)]
    pub fn current_lock(&mut self) -> Result<String, BundleError> {
        Ok(lock_text(&self.current_pins()?))
    }

    fn current_pins(&mut self) -> Result<Pins, BundleError> {
        let names = self.description()?.0.policy.into_iter().map(|table| table.module.into_inner());
        let pin = |name: String| {
            let digest = Digest::of(builtin::module(&name).ok()?);
            Some((name, digest))
        };
        Ok(names.filter_map(pin).collect())
    }

    /// Why a bundle with this pin is refused, and the command that mends it.
    fn stale_pin(&self, name: &str, pin: Digest) -> String {
        let step = if self.is_archive() {
            "unpack it and run `lockgate bundle lock` in its directory".into()
        } else {
            let dir = shell_escape::unix::escape(self.shown.to_string_lossy());
            format!("run `lockgate bundle lock {dir}`")
        };
        format!(
            "{LOCK_FILE} pins `{name}` to {pin}, which this Lockgate does not have; to pin this \
             Lockgate's version, which changes the bundle's digest, {step}"
        )
    }

    fn description(&mut self) -> Result<(Description, String), BundleError> {
        let problem = match self.toml::<Description>(DESCRIPTION_FILE)? {
            Some(found) if (1..=POLICIES_MAX).contains(&found.0.policy.len()) => return Ok(found),
            Some(_) => format!("a bundle has 1 to {POLICIES_MAX} [[policy]] tables"),
            None => "there is no such file".into(),
        };
        Err(BundleError::new(self.location(DESCRIPTION_FILE), problem))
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
            return match pins.get(name) {
                Some(pin) if *pin != Digest::of(module) => Err(self.stale_pin(name, *pin)),
                _ => Ok(module.into()),
            };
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

fn lock_text(pins: &Pins) -> String {
    let heading = "# Written by Lockgate. After an upgrade, run `lockgate bundle lock` here.\n";
    let lines = pins.iter().map(|(name, digest)| format!("{name:?} = \"{digest}\"\n"));
    heading.to_owned() + &lines.collect::<String>()
}

pub(crate) fn unreadable(name: &str, error: std::io::Error) -> String {
    format!("cannot read `{}`: {error}", name.escape_debug())
}
