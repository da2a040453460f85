//! Holds a bundle's policies against its `tools.json` when it is pushed, and against each new run.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use lockgate_authoring::lint::{self, Mistake};
use lockgate_engine::{CONTRACT_FILE, Engine, LoadedBundle, Urgency, builtin};
use lockgate_gate::{Digest, FrozenRun, Limits, Name, ToolName, ToolSet};
use lockgate_policy::description::{Input, Place};
use lockgate_store::BundleRecord;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Semaphore,
    task::spawn_blocking,
    time::{Instant, timeout_at},
};
use utoipa::ToSchema;

use crate::{
    Bundle, Error, Lockgate, Result,
    catalog::{SizedCache, sized_cache},
};

pub(crate) const CHECKS_AT_ONCE: usize = 1;
const FITS_CACHE_BYTES: u64 = 16 << 20;
/// A run is created without its warnings, rather than wait longer for them.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const MESSAGE_CHARACTERS_MAX: usize = 1_000;
const INPUTS_MAX: usize = 200;

/// Something that a policy names or reads, and that the run lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PolicyWarning {
    pub bundle: Name,
    /// Absent if it is about the whole bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Name>,
    /// Absent if the policy is one file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    pub message: String,
}

/// A tool of the run that a bundle's `tools.json` lacks, so that its policies were not written for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct UnknownTool {
    pub bundle: Name,
    pub tool: ToolName,
}

/// How one bundle fits one set of tools.
#[derive(Default)]
pub(crate) struct Fit {
    warnings: Vec<PolicyWarning>,
    unknown_tools: Vec<UnknownTool>,
    /// What each policy reads of a run, which differs between runs of the same tools.
    inputs: Vec<(Name, Vec<Input>)>,
}

pub(crate) struct Fits {
    /// By the digests of the bundle, its contract and the tools.
    cache: SizedCache<(Digest, Option<Digest>, Digest), Fit>,
    /// Apart from those for compiling, so that no run's tools can keep a call waiting.
    turns: Arc<Semaphore>,
}

impl Fits {
    pub fn new() -> Result<Self> {
        Ok(Self {
            cache: sized_cache(FITS_CACHE_BYTES)?,
            turns: Arc::new(Semaphore::new(CHECKS_AT_ONCE)),
        })
    }
}

impl PolicyWarning {
    fn new(bundle: &Name, policy: Option<&Name>, Mistake { place, message }: Mistake) -> Self {
        let shortened = |text: &str| format!("{text:.MESSAGE_CHARACTERS_MAX$}");
        Self {
            bundle: bundle.clone(),
            policy: policy.cloned(),
            file: (!place.file.is_empty()).then(|| shortened(&place.file)),
            line: (place.line > 0).then_some(place.line),
            message: shortened(&message),
        }
    }

    /// With its place. Given the bundle as it was read, that is a path that its author knows.
    pub fn shown(&self, read: Option<&Bundle>) -> String {
        let Self { bundle, message, .. } = self;
        let place =
            Place { file: self.file.clone().unwrap_or_default(), line: self.line.unwrap_or(0) };
        match (&self.policy, read.filter(|read| read.manifest().name == *bundle)) {
            (Some(policy), Some(read)) => {
                format!("{}: {message}", read.show_location(policy, &place))
            }
            (Some(policy), None) => {
                let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
                let file = self.file.as_ref().map(|file| format!(", {file}")).unwrap_or_default();
                format!("policy `{policy}` of bundle `{bundle}`{file}{line}: {message}")
            }
            (None, _) => format!("bundle `{bundle}`: {message}"),
        }
    }
}

/// Fails with every mistake, one on each line.
pub fn refuse_mistakes(
    engine: &Engine,
    bundle: &Bundle,
    loaded: &LoadedBundle,
    limits: &Limits,
) -> Result<()> {
    let contract = bundle.contract().map(|text| parse(text, limits)).transpose();
    let contract = contract.map_err(|problem| {
        Error::Invalid(format!("{}{problem}", bundle.show_file(CONTRACT_FILE)))
    })?;
    let described = engine.describe(loaded, contract.as_ref().map_or("[]", ToolSet::canonical));
    let mut lines = Vec::new();
    for (policy, description) in described.map_err(|error| Error::Invalid(error.to_string()))? {
        let description = description.unwrap_or_default();
        let against_tools = contract.iter().flat_map(|tools| lint::mistakes(&description, tools));
        for Mistake { place, message } in
            lint::unknown_zones(&description).into_iter().chain(against_tools)
        {
            let place = bundle.show_location(&policy, &place);
            lines.push(format!("{place:.300}: {message:.MESSAGE_CHARACTERS_MAX$}"));
        }
    }
    if lines.is_empty() { Ok(()) } else { Err(Error::Invalid(lines.join("\n"))) }
}

/// An error is what follows the file's name.
fn parse(contract: &str, limits: &Limits) -> Result<ToolSet, String> {
    let array =
        ToolSet::array_in(contract).map_err(|error| format!(":{}: {error}", error.line()))?;
    // A contract may cover many runs' tools, and so be larger than any run may be.
    ToolSet::parse(array.get(), &limits.for_any_count_of_tools())
        .map_err(|error| format!(": {error}"))
}

impl Fit {
    fn new(
        engine: &Engine,
        loaded: &LoadedBundle,
        (contract, tools): (Option<&str>, &ToolSet),
        limits: &Limits,
    ) -> Result<Self> {
        let (mut fit, bundle) = (Self::default(), &loaded.reference().name);
        for policy in loaded.policies() {
            let outdated = builtin::outdated(policy.module).map(Mistake::anywhere);
            fit.warnings
                .extend(outdated.map(|why| PolicyWarning::new(bundle, Some(&policy.name), why)));
        }
        let mut merged = None;
        if let Some(contract) = contract {
            let contract = parse(contract, limits).map_err(Error::damaged)?;
            let unknown =
                tools.iter().filter(|tool| contract.resolve(tool.name.as_str()).is_none());
            let unknown =
                unknown.map(|tool| UnknownTool { bundle: bundle.clone(), tool: tool.name.clone() });
            fit.unknown_tools = unknown.collect();
            // A run may lack any of the contract's tools. Those that it has must still fit.
            let entries = [&contract, tools]
                .into_iter()
                .flat_map(|set| set.iter().map(|tool| (&tool.name, set.entry(tool))));
            let entries: Vec<_> = entries.collect::<BTreeMap<_, _>>().into_values().collect();
            merged =
                Some(parse(&format!("[{}]", entries.join(",")), limits).map_err(Error::Invalid)?);
        }
        let tools = merged.as_ref().unwrap_or(tools);
        let described = engine.describe(loaded, tools.canonical());
        for (policy, description) in described.map_err(|error| Error::Invalid(error.to_string()))? {
            let mut description = description.unwrap_or_default();
            let mistakes = lint::mistakes(&description, tools)
                .into_iter()
                .chain(lint::doubts(&description, tools));
            fit.warnings
                .extend(mistakes.map(|mistake| PolicyWarning::new(bundle, Some(&policy), mistake)));
            let is_read = |input: &Input| {
                input.tools.is_empty()
                    || input
                        .tools
                        .iter()
                        .any(|name| name.ends_with('*') || tools.resolve(name).is_some())
            };
            let is_short =
                |input: &Input| input.name.len() + input.place.file.len() <= MESSAGE_CHARACTERS_MAX;
            description.inputs.retain(|input| is_read(input) && is_short(input));
            description.inputs.iter_mut().for_each(|input| input.tools = Vec::new());
            description.inputs.truncate(INPUTS_MAX);
            fit.inputs.push((policy, description.inputs));
        }
        Ok(fit)
    }

    fn unchecked(bundle: &Name, why: Error) -> Self {
        let why = Mistake::anywhere(format!("it was not checked against the run's tools: {why}"));
        Self { warnings: vec![PolicyWarning::new(bundle, None, why)], ..Self::default() }
    }

    fn bytes(&self) -> u64 {
        let all = (&self.warnings, &self.unknown_tools, &self.inputs);
        serde_json::to_vec(&all).map_or(0, |json| json.len() as u64)
    }
}

impl Lockgate {
    /// What a new run's creator should know. Nothing here refuses a run.
    pub(crate) async fn warnings_for_run(
        &self,
        tenant: &Name,
        records: &[BundleRecord],
        run: &FrozenRun,
        tools: &Arc<ToolSet>,
    ) -> (Vec<PolicyWarning>, Vec<UnknownTool>) {
        let (mut warnings, mut unknown_tools) = (Vec::new(), Vec::new());
        let deadline = Instant::now() + CHECK_TIMEOUT;
        for record in records {
            let (bundle, fit) =
                (&record.bundle.name, self.fit(tenant, record, tools, deadline).await);
            let fit = fit.unwrap_or_else(|why| Arc::new(Fit::unchecked(bundle, why)));
            warnings.extend(fit.warnings.iter().cloned());
            unknown_tools.extend(fit.unknown_tools.iter().cloned());
            for (policy, inputs) in &fit.inputs {
                let missing = lint::missing_inputs(inputs, run.agent.is_some(), &run.attributes);
                let warning = |mistake| PolicyWarning::new(bundle, Some(policy), mistake);
                warnings.extend(missing.into_iter().map(warning));
            }
        }
        (warnings, unknown_tools)
    }

    async fn fit(
        &self,
        tenant: &Name,
        record: &BundleRecord,
        tools: &Arc<ToolSet>,
        deadline: Instant,
    ) -> Result<Arc<Fit>> {
        let key @ (bundle, contract, _) = (record.bundle.digest, record.contract, tools.digest());
        if let Some((fit, _)) = self.0.catalog.fits.cache.get(&key) {
            return Ok(fit);
        }
        let late = |_| Error::Unavailable("that took too long".into());
        let (gate, tenant, tools) = (self.clone(), tenant.clone(), Arc::clone(tools));
        // A task of its own finishes what it has begun after this request has stopped waiting.
        let checking = tokio::spawn(async move {
            let (catalog, limits) = (&gate.0.catalog, *gate.limits());
            let check = async {
                let contract = gate.stored_contract(&tenant, contract).await?;
                let loaded = gate.loaded(&tenant, bundle, limits.guest, Urgency::Now).await?;
                let turn = Arc::clone(&catalog.fits.turns).acquire_owned();
                let turn = timeout_at(deadline, turn).await.map_err(late)?;
                let engine = Arc::clone(&catalog.engine);
                let fit = spawn_blocking(move || {
                    let fit = Fit::new(&engine, &loaded, (contract.as_deref(), &tools), &limits);
                    drop(turn);
                    // It would fail again, so that is remembered too.
                    fit.unwrap_or_else(|why| Fit::unchecked(&loaded.reference().name, why))
                });
                let fit = fit.await?;
                let bytes = fit.bytes();
                Ok::<_, Error>((Arc::new(fit), bytes))
            };
            catalog.fits.cache.get_or_insert_async(&key, check).await
        });
        Ok(timeout_at(deadline, checking).await.map_err(late)???.0)
    }

    pub(crate) async fn stored_contract(
        &self,
        tenant: &Name,
        digest: Option<Digest>,
    ) -> Result<Option<String>> {
        let Some(digest) = digest else { return Ok(None) };
        String::from_utf8(self.0.store.blob(tenant, digest).await?)
            .map(Some)
            .map_err(Error::damaged)
    }

    /// The engine, and a bundle that was pushed, for the commands that look inside its policies.
    #[doc(hidden)]
    pub async fn inspect(
        &self,
        caller: &crate::Caller,
        bundle: Digest,
    ) -> Result<(Arc<Engine>, Arc<LoadedBundle>)> {
        caller.may(crate::access::Action::ReadBundles)?;
        self.bundle_reference(caller, &bundle.to_string()).await?;
        let loaded = self.loaded(&caller.tenant, bundle, self.limits().guest, Urgency::Now).await?;
        Ok((Arc::clone(&self.0.catalog.engine), loaded))
    }
}
