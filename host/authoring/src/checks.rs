//! The checks that the runtime asks for: of a bundle when it is pushed, and against each new run's tools.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use lockgate_api::{Error, PolicyWarning, Result, Table, UnknownTool};
use lockgate_engine::{Bundle, Engine, LoadedBundle, Tests, Urgency, builtin};
use lockgate_gate::{Digest, FrozenRun, Limits, Name, Tool, ToolSet};
use lockgate_policy::description::Input;
use lockgate_runtime::{
    Clock, Core,
    objects::Objects,
    policies::{Arrival, BundleChecks, CHECKS_AT_ONCE, Catalog, SizedCache, sized_cache},
    tasks::{finished, spawn_blocking},
};
use lockgate_store::BundleRecord;
use serde_json::value::RawValue;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use crate::{
    contract::{MESSAGE_CHARACTERS_MAX, parse, refuse_mistakes},
    lint::{self, Mistake},
    testing::require_cases_pass,
};

const FITS_CACHE_BYTES: u64 = 16 << 20;
/// A run is created without its warnings, rather than wait longer for them.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const INPUTS_MAX: usize = 200;

/// Checks a bundle against its tools and its tests, for the runtime.
pub struct Checks {
    catalog: Arc<Catalog>,
    objects: Arc<Objects>,
    clock: Clock,
    limits: Limits,
    secrets: Vec<String>,
    /// Cached results, keyed by the digests of the bundle, its contract and the tools. The tenant is
    /// in the key too, since a quick answer would tell it that another has the same bundle.
    fits: SizedCache<(Name, Digest, Option<Digest>, Digest), Fit>,
    /// These permits are separate from those for compiling, so that checking a run's tools never
    /// delays a call.
    permits: Arc<Semaphore>,
}

/// How one bundle fits one set of tools.
#[derive(Default)]
struct Fit {
    warnings: Vec<PolicyWarning>,
    unknown_tools: Vec<UnknownTool>,
    /// What each policy reads of a run, which differs between runs of the same tools.
    inputs: Vec<(Name, Vec<Input>)>,
    /// The bundle's tables, whose state differs between such runs too.
    tables: Vec<Name>,
}

impl Checks {
    pub fn new(core: &Core) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            catalog: Arc::clone(&core.catalog),
            objects: Arc::clone(&core.objects),
            clock: core.config.clock.clone(),
            limits: core.config.limits,
            secrets: core.config.secrets.clone(),
            fits: sized_cache(FITS_CACHE_BYTES)?,
            permits: Arc::new(Semaphore::new(CHECKS_AT_ONCE)),
        }))
    }

    /// Why a lookup in the table would deny now, if it would.
    async fn table_problem(&self, tenant: &Name, name: &Name) -> Option<String> {
        let state = match self.objects.object::<Table>(tenant, name).await {
            Ok(Some(table)) if !table.is_too_old(self.clock.now_ms()) => return None,
            Ok(Some(_)) => "is past its max_age",
            Ok(None) => "is missing",
            Err(why) => return Some(format!("the table `{name}` was not checked: {why}")),
        };
        Some(format!(
            "the table `{name}` {state}, so each call that looks a key up in it is denied: load it \
             with `lockgate data put {name} FILE`"
        ))
    }

    async fn fit(
        self: &Arc<Self>,
        tenant: &Name,
        record: &BundleRecord,
        tools: &Arc<ToolSet>,
        deadline: Instant,
    ) -> Result<Arc<Fit>> {
        let (bundle, contract) = (record.bundle.digest, record.contract);
        let key = (tenant.clone(), bundle, contract, tools.digest());
        if let Some((fit, _)) = self.fits.get(&key) {
            return Ok(fit);
        }
        let late = |_| Error::Unavailable("that took too long".into());
        let (checks, tenant, tools) = (Arc::clone(self), tenant.clone(), Arc::clone(tools));
        // A task of its own finishes what it has begun after this request has stopped waiting.
        let checking = tokio::spawn(async move {
            let (catalog, limits) = (&checks.catalog, checks.limits);
            let check = async {
                let contract = catalog.stored_contract(&tenant, contract).await?;
                let loaded = catalog.loaded(&tenant, bundle, limits.guest, Urgency::Now).await?;
                let permit = Arc::clone(&checks.permits).acquire_owned();
                let permit = timeout_at(deadline, permit).await.map_err(late)?;
                let engine = Arc::clone(&catalog.engine);
                let fit = spawn_blocking(move || {
                    let fit = Fit::new(&engine, &loaded, (contract.as_deref(), &tools), &limits);
                    drop(permit);
                    // It would fail again, so the failure is cached too.
                    fit.unwrap_or_else(|why| Fit::unchecked(&loaded.reference().name, why))
                })
                .await?;
                let bytes = fit.bytes()?;
                Ok::<_, Error>((Arc::new(fit), bytes))
            };
            checks.fits.get_or_insert_async(&key, check).await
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
        let (mut warnings, mut unknown_tools) = (Vec::new(), Vec::new());
        let deadline = Instant::now() + CHECK_TIMEOUT;
        for record in bundles {
            let (bundle, fit) =
                (&record.bundle.name, self.fit(tenant, record, tools, deadline).await);
            let fit = fit.unwrap_or_else(|why| Arc::new(Fit::unchecked(bundle, why)));
            warnings.extend(fit.warnings.iter().cloned());
            unknown_tools.extend(fit.unknown_tools.iter().cloned());
            for table in &fit.tables {
                let problem = self.table_problem(tenant, table).await.map(Mistake::anywhere);
                warnings.extend(problem.map(|problem| warning_about(bundle, None, problem)));
            }
            for (policy, inputs) in &fit.inputs {
                let missing = lint::missing_inputs(inputs, run.agent.is_some(), &run.attributes);
                let warning = |mistake| warning_about(bundle, Some(policy), mistake);
                warnings.extend(missing.into_iter().map(warning));
            }
        }
        (warnings, unknown_tools)
    }
}

impl Fit {
    fn new(
        engine: &Engine,
        loaded: &LoadedBundle,
        (contract, tools): (Option<&str>, &ToolSet),
        limits: &Limits,
    ) -> Result<Self> {
        let (mut fit, bundle) = (Self::default(), &loaded.reference().name);
        fit.tables = loaded.tables().to_vec();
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
            let lost = tools.iter().filter_map(|tool| declarations_lost(&contract, tool));
            fit.warnings.extend(lost.map(|why| warning_about(bundle, None, why)));
            // A run may lack any of the contract's tools. Those that it has must still fit.
            let entries = [&contract, tools]
                .into_iter()
                .flat_map(|set| set.iter().map(|tool| (&tool.name, set.entry(tool))));
            let entries =
                entries.collect::<BTreeMap<_, _>>().into_values().map(serde_json::from_str);
            let entries: Vec<&RawValue> =
                entries.collect::<Result<_, _>>().map_err(Error::damaged)?;
            let text = serde_json::to_string(&entries).map_err(Error::damaged)?;
            merged = Some(parse(&text, limits).map_err(|why| Error::Invalid(why.into()))?);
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
            let is_short = |input: &Input| {
                input.name.len() + input.location.file.len() <= MESSAGE_CHARACTERS_MAX
            };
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

    fn bytes(&self) -> Result<u64> {
        let all = (&self.warnings, &self.unknown_tools, &self.inputs, &self.tables);
        Ok(serde_json::to_vec(&all).map_err(Error::damaged)?.len() as u64)
    }
}

/// Only a run's own declarations count, so a field that only the contract declares is not protected.
fn declarations_lost(contract: &ToolSet, tool: &Tool) -> Option<Mistake> {
    let (written, own) = (&contract.resolve(tool.name.as_str())?.declaration, &tool.declaration);
    let private = written.private_fields.iter().filter(|path| !own.private_fields.contains(path));
    let trusted = written.trusted_fields.iter().filter(|path| !own.trusted_fields.contains(path));
    let lost: Vec<_> = private
        .map(|path| format!("`{path}` as private"))
        .chain(trusted.map(|path| format!("`{path}` as trusted")))
        .collect();
    let place = match &own.connection {
        Some(connection) => format!("the declarations of the connection `{connection}`"),
        None => "the run's tools".into(),
    };
    (!lost.is_empty()).then(|| {
        Mistake::anywhere(format!(
            "its tools.json declares {} in the result of `{}`, which has no effect unless {place} do too",
            lost.join(", "),
            tool.name
        ))
    })
}

fn warning_about(
    bundle: &Name,
    policy: Option<&Name>,
    Mistake { location, message }: Mistake,
) -> PolicyWarning {
    let shortened = |text: &str| format!("{text:.MESSAGE_CHARACTERS_MAX$}");
    PolicyWarning::new(
        bundle.clone(),
        policy.cloned(),
        (!location.file.is_empty()).then(|| shortened(&location.file)),
        (location.line > 0).then_some(location.line),
        shortened(&message),
    )
}
