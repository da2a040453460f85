//! Holds a bundle's policies against its `tools.json` when it is pushed, and against each new run.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use lockgate_api::{Error, PolicyWarning, Result, UnknownTool};
use lockgate_engine::{Bundle, CONTRACT_FILE, Engine, LoadedBundle, Tests, Urgency, builtin};
use lockgate_gate::{Digest, FrozenRun, Limits, Name, ToolSet};
use lockgate_policy::description::{Input, Place};
use lockgate_runtime::{
    Core,
    policies::{Arrival, BundleChecks, CHECKS_AT_ONCE, Catalog, SizedCache, sized_cache},
    tasks::{finished, spawn_blocking},
};
use lockgate_store::BundleRecord;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use crate::{
    lint::{self, Mistake},
    testing::require_cases_pass,
};

const FITS_CACHE_BYTES: u64 = 16 << 20;
/// A run is created without its warnings, rather than wait longer for them.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const MESSAGE_CHARACTERS_MAX: usize = 1_000;
const INPUTS_MAX: usize = 200;

/// Checks a bundle against its tools and its tests, for the runtime.
pub struct Checks {
    catalog: Arc<Catalog>,
    limits: Limits,
    secrets: Vec<String>,
    /// By the digests of the bundle, its contract and the tools.
    fits: SizedCache<(Digest, Option<Digest>, Digest), Fit>,
    /// Apart from those for compiling, so that no run's tools can keep a call waiting.
    permits: Arc<Semaphore>,
}

/// How one bundle fits one set of tools.
#[derive(Default)]
pub(crate) struct Fit {
    warnings: Vec<PolicyWarning>,
    unknown_tools: Vec<UnknownTool>,
    /// What each policy reads of a run, which differs between runs of the same tools.
    inputs: Vec<(Name, Vec<Input>)>,
}

fn warning_about(
    bundle: &Name,
    policy: Option<&Name>,
    Mistake { place, message }: Mistake,
) -> PolicyWarning {
    let shortened = |text: &str| format!("{text:.MESSAGE_CHARACTERS_MAX$}");
    PolicyWarning::new(
        bundle.clone(),
        policy.cloned(),
        (!place.file.is_empty()).then(|| shortened(&place.file)),
        (place.line > 0).then_some(place.line),
        shortened(&message),
    )
}

/// With its place. Given the bundle as it was read, that is a path that its author knows.
pub fn show_warning(warning: &PolicyWarning, read: Option<&Bundle>) -> String {
    let PolicyWarning { bundle, message, .. } = warning;
    let place =
        Place { file: warning.file.clone().unwrap_or_default(), line: warning.line.unwrap_or(0) };
    match (&warning.policy, read.filter(|read| read.manifest().name == *bundle)) {
        (Some(policy), Some(read)) => format!("{}: {message}", read.show_location(policy, &place)),
        (Some(policy), None) => {
            let line = warning.line.map(|line| format!(", line {line}")).unwrap_or_default();
            let file = warning.file.as_ref().map(|file| format!(", {file}")).unwrap_or_default();
            format!("policy `{policy}` of bundle `{bundle}`{file}{line}: {message}")
        }
        (None, _) => format!("bundle `{bundle}`: {message}"),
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
        Error::Invalid(format!("{}{problem}", bundle.show_file(CONTRACT_FILE)).into())
    })?;
    let described = engine.describe(loaded, contract.as_ref().map_or("[]", ToolSet::canonical));
    let mut lines = Vec::new();
    for (policy, description) in
        described.map_err(|error| Error::Invalid(error.to_string().into()))?
    {
        let description = description.unwrap_or_default();
        let against_tools = contract.iter().flat_map(|tools| lint::mistakes(&description, tools));
        for Mistake { place, message } in
            lint::unknown_zones(&description).into_iter().chain(against_tools)
        {
            let place = bundle.show_location(&policy, &place);
            lines.push(format!("{place:.300}: {message:.MESSAGE_CHARACTERS_MAX$}"));
        }
    }
    if lines.is_empty() { Ok(()) } else { Err(Error::Invalid(lines.join("\n").into())) }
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
            fit.warnings.extend(outdated.map(|why| warning_about(bundle, Some(&policy.name), why)));
        }
        let mut merged = None;
        if let Some(contract) = contract {
            let contract = parse(contract, limits).map_err(Error::damaged)?;
            let unknown =
                tools.iter().filter(|tool| contract.resolve(tool.name.as_str()).is_none());
            let unknown = unknown.map(|tool| UnknownTool::new(bundle.clone(), tool.name.clone()));
            fit.unknown_tools = unknown.collect();
            // A run may lack any of the contract's tools. Those that it has must still fit.
            let entries = [&contract, tools]
                .into_iter()
                .flat_map(|set| set.iter().map(|tool| (&tool.name, set.entry(tool))));
            let entries: Vec<_> = entries.collect::<BTreeMap<_, _>>().into_values().collect();
            merged = Some(
                parse(&format!("[{}]", entries.join(",")), limits)
                    .map_err(|why| Error::Invalid(why.into()))?,
            );
        }
        let tools = merged.as_ref().unwrap_or(tools);
        let described = engine.describe(loaded, tools.canonical());
        for (policy, description) in
            described.map_err(|error| Error::Invalid(error.to_string().into()))?
        {
            let mut description = description.unwrap_or_default();
            let mistakes = lint::mistakes(&description, tools)
                .into_iter()
                .chain(lint::doubts(&description, tools));
            fit.warnings
                .extend(mistakes.map(|mistake| warning_about(bundle, Some(&policy), mistake)));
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
        Self { warnings: vec![warning_about(bundle, None, why)], ..Self::default() }
    }

    fn bytes(&self) -> u64 {
        let all = (&self.warnings, &self.unknown_tools, &self.inputs);
        serde_json::to_vec(&all).map_or(0, |json| json.len() as u64)
    }
}

impl Checks {
    pub fn new(core: &Core) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            catalog: Arc::clone(&core.catalog),
            limits: core.config.limits,
            secrets: core.config.secrets.clone(),
            fits: sized_cache(FITS_CACHE_BYTES)?,
            permits: Arc::new(Semaphore::new(CHECKS_AT_ONCE)),
        }))
    }

    /// What a new run's creator should know. Nothing here refuses a run.
    async fn warnings(
        self: &Arc<Self>,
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
                let warning = |mistake| warning_about(bundle, Some(policy), mistake);
                warnings.extend(missing.into_iter().map(warning));
            }
        }
        (warnings, unknown_tools)
    }

    async fn fit(
        self: &Arc<Self>,
        tenant: &Name,
        record: &BundleRecord,
        tools: &Arc<ToolSet>,
        deadline: Instant,
    ) -> Result<Arc<Fit>> {
        let key @ (bundle, contract, _) = (record.bundle.digest, record.contract, tools.digest());
        if let Some((fit, _)) = self.fits.get(&key) {
            return Ok(fit);
        }
        let late = |_| Error::Unavailable("that took too long".into());
        let (this, tenant, tools) = (Arc::clone(self), tenant.clone(), Arc::clone(tools));
        // A task of its own finishes what it has begun after this request has stopped waiting.
        let checking = tokio::spawn(async move {
            let (catalog, limits) = (&this.catalog, this.limits);
            let check = async {
                let contract = this.catalog.stored_contract(&tenant, contract).await?;
                let loaded =
                    this.catalog.loaded(&tenant, bundle, limits.guest, Urgency::Now).await?;
                let permit = Arc::clone(&this.permits).acquire_owned();
                let permit = timeout_at(deadline, permit).await.map_err(late)?;
                let engine = Arc::clone(&catalog.engine);
                let fit = spawn_blocking(move || {
                    let fit = Fit::new(&engine, &loaded, (contract.as_deref(), &tools), &limits);
                    drop(permit);
                    // It would fail again, so the failure is cached too.
                    fit.unwrap_or_else(|why| Fit::unchecked(&loaded.reference().name, why))
                })
                .await?;
                let bytes = fit.bytes();
                Ok::<_, Error>((Arc::new(fit), bytes))
            };
            this.fits.get_or_insert_async(&key, check).await
        });
        Ok(timeout_at(deadline, finished(checking)).await.map_err(late)???.0)
    }
}

#[async_trait]
impl BundleChecks for Checks {
    fn check_contract(&self, bundle: &Bundle, loaded: &LoadedBundle) -> Result<()> {
        refuse_mistakes(&self.catalog.engine, bundle, loaded, &self.limits)
    }

    fn run_tests(&self, loaded: &Arc<LoadedBundle>, tests: &Tests, arrival: Arrival) -> Result<()> {
        require_cases_pass(&self.catalog.engine, loaded, tests, self.limits, &self.secrets, arrival)
    }

    async fn warnings_for_run(
        self: Arc<Self>,
        tenant: &Name,
        bundles: &[BundleRecord],
        run: &FrozenRun,
        tools: &Arc<ToolSet>,
    ) -> (Vec<PolicyWarning>, Vec<UnknownTool>) {
        self.warnings(tenant, bundles, run, tools).await
    }
}
