//! Puts the subjects together, and starts their background work.

use std::{sync::Arc, time::Duration};

use lockgate_api::{Error, Result};
use lockgate_store::{Location, Store};
use tokio::time::Instant;

use crate::{
    agents::Agents,
    approvals::{Approvals, Suggester, UserAnswers, Webhooks},
    audit::{AuditLog, Exports, RecordedCalls, Retention},
    calls::EvidenceStore,
    config::Config,
    decide::{Broker, Capacity, Counters, Decider, InputSources, Judge, Lanes},
    identity::{Authenticator, Caller, Load, Members, RunTokens},
    metrics::{Metrics, Tallies},
    objects::Objects,
    outbound::PrivateAddresses,
    policies::{BundleChecks, Bundles, Catalog, Replicas, Shadows},
    remembered::RememberedRules,
    runs::{
        Attacher, Budgets, Events, Histories, Messages, Profiles, RunAgents, RunCreator, RunEnder,
        Runs,
    },
    secrets::Keys,
    sweeper::Sweeper,
    tables::TableReader,
    tasks::Tasks,
    tenants::Tenants,
};

/// The interval of work whose delay a person would notice, such as expiries.
const SHORT_INTERVAL: Duration = Duration::from_millis(500);
/// How soon a waiter hears of a change that nothing announced, such as by another process on SQLite.
const WAITERS_INTERVAL: Duration = Duration::from_secs(1);
const TALLIES_INTERVAL: Duration = Duration::from_secs(10);
const RETENTION_INTERVAL: Duration = Duration::from_secs(60);
const MISSED_RUNS_INTERVAL: Duration = Duration::from_secs(300);

/// The parts that need no [`Extensions`]. The extensions are built from these.
pub struct Core {
    pub config: Config,
    pub store: Arc<Store>,
    pub keys: Arc<Keys>,
    pub tasks: Tasks,
    pub metrics: Arc<Metrics>,
    pub objects: Arc<Objects>,
    pub load: Arc<Load>,
    pub lanes: Arc<Lanes>,
    pub catalog: Arc<Catalog>,
    pub tables: Arc<TableReader>,
    pub evidence: Arc<EvidenceStore>,
    pub runs: Arc<Runs>,
    pub run_agents: Arc<RunAgents>,
    pub histories: Arc<Histories>,
    pub messages: Arc<Messages>,
}

/// The services that other crates supply: bundle checks, the judge and the broker.
pub struct Extensions {
    pub checks: Arc<dyn BundleChecks>,
    pub judge: Arc<dyn Judge>,
    pub broker: Arc<dyn Broker>,
}

/// Every subject of a running gate. Its background work stops when it is closed or dropped.
pub struct Runtime {
    pub core: Core,
    pub authenticator: Arc<Authenticator>,
    pub members: Arc<Members>,
    pub tenants: Arc<Tenants>,
    pub replicas: Arc<Replicas>,
    pub bundles: Arc<Bundles>,
    pub shadows: Arc<Shadows>,
    pub agents: Arc<Agents>,
    pub rules: Arc<RememberedRules>,
    pub profiles: Arc<Profiles>,
    pub run_creator: Arc<RunCreator>,
    pub run_ender: Arc<RunEnder>,
    pub budgets: Arc<Budgets>,
    pub events: Arc<Events>,
    pub tallies: Arc<Tallies>,
    pub decider: Arc<Decider>,
    pub approvals: Arc<Approvals>,
    pub webhooks: Arc<Webhooks>,
    pub user_answers: Arc<UserAnswers>,
    pub suggester: Arc<Suggester>,
    pub log: Arc<AuditLog>,
    pub exports: Arc<Exports>,
    pub recorded: Arc<RecordedCalls>,
    pub retention: Arc<Retention>,
    pub sweeper: Arc<Sweeper>,
}

impl Core {
    /// Opens the store, and checks the keys against it.
    pub async fn open(config: Config) -> Result<Self> {
        config.caches.check()?;
        let store = Arc::new(Store::open(&config.location).await?);
        let keys = Arc::new(Keys::open(&config.keyring, &store).await?);
        let (tasks, metrics) = (Tasks::default(), Arc::new(Metrics::new()));
        let capacity = Capacity::of_this_machine();
        let load =
            Arc::new(Load::new(&tasks, &metrics, config.load, capacity.slow_calls_of_a_tenant()));
        let catalog = Arc::new(Catalog::new(
            &store,
            config.limits,
            config.caches,
            config.cache_dir.clone(),
            config.reporter.clone(),
            capacity.guests_at_once(),
        )?);
        let runs = Runs::new(&store, &config.clock, &metrics, &catalog, config.caches.runs);
        let histories = Histories::new(&store, &keys);
        Ok(Self {
            objects: Objects::new(&store, &config.clock),
            lanes: Arc::new(Lanes::new(&load, capacity)),
            tables: TableReader::new(&store, &keys, &config.clock),
            evidence: EvidenceStore::new(&store, &keys),
            run_agents: RunAgents::new(&store, &keys, &runs),
            messages: Messages::new(&store, &keys, &histories, &runs),
            histories,
            config,
            store,
            keys,
            tasks,
            metrics,
            load,
            catalog,
            runs,
        })
    }

    /// The metrics of all tenants together, as OpenMetrics text.
    pub async fn render_metrics(&self) -> Result<String> {
        let runs = ("runs", self.runs.cache_usage());
        for (cache, usage) in self.catalog.cache_usage().into_iter().chain([runs]) {
            self.metrics.caches.set(cache, usage);
        }
        self.metrics.render(&self.store).await
    }
}

impl Runtime {
    /// Creates the default tenant if need be, joins the other replicas, and starts expiring what is overdue.
    pub async fn start(core: Core, extensions: Extensions) -> Result<Self> {
        let (runtime, admin) = (Self::assemble(core, extensions), Caller::admin());
        match runtime.tenants.create_tenant(&admin, &admin.tenant).await {
            Ok(_) | Err(Error::Conflict(_)) => runtime.start_background_work(),
            Err(error) => return Err(error),
        }
        runtime.replicas.join().await?;
        Ok(runtime)
    }

    /// Ends every wait, records what is still in flight, and closes the store.
    pub async fn close(&self) {
        self.core.tasks.close().await;
        self.replicas.deregister().await;
        drop(self.tallies.write_tallies().await);
        // If this fails, the next server to start logs those events.
        drop(self.log.log_new_events().await);
        self.core.store.close().await;
    }

    fn assemble(core: Core, Extensions { checks, judge, broker }: Extensions) -> Self {
        let Core {
            config,
            store,
            keys,
            tasks,
            metrics,
            objects,
            load,
            lanes,
            catalog,
            evidence,
            runs,
            run_agents,
            histories,
            ..
        } = &core;
        let (clock, limits) = (&config.clock, config.limits);
        let is_in_memory = matches!(config.location, Location::Memory);
        let (attacher, run_tokens): (Arc<dyn Attacher>, Arc<dyn RunTokens>) =
            (broker.clone(), runs.clone());

        let authenticator =
            Authenticator::new(store, clock, objects, load, &run_tokens, config.admin_token);
        let replicas = Replicas::new(store, tasks, catalog, is_in_memory, limits);
        let bundles = Bundles::new(
            store,
            clock,
            metrics,
            objects,
            catalog,
            &checks,
            &replicas,
            is_in_memory,
            limits,
        );
        let shadows = Shadows::new(store, metrics, objects, &bundles, catalog, &replicas, limits);
        let agents = Agents::new(store, objects, limits);
        let rules = RememberedRules::new(store, keys, objects);

        let profiles = Profiles::new(objects, &attacher, &bundles, catalog, limits);
        let run_ender = RunEnder::new(store, &attacher, &bundles, histories, &rules, runs);
        let run_creator = RunCreator::new(
            store,
            clock,
            objects,
            &agents,
            &attacher,
            &bundles,
            catalog,
            &checks,
            &profiles,
            run_agents,
            &run_ender,
            runs,
            limits,
            config.secrets.clone(),
        );
        let budgets = Budgets::new(store, runs);

        let tallies = Tallies::new(store, clock);
        let counters = Arc::new(Counters::new(store, Arc::clone(keys)));
        let inputs = Arc::new(InputSources::new(store, keys, &core.tables, &counters, histories));
        let decider = Decider::new(
            store, keys, clock, tasks, metrics, &broker, catalog, &counters, &inputs, &judge,
            lanes, load, runs, &shadows, &tallies,
        );

        let addresses = PrivateAddresses::allowed_if(
            config.webhooks_to_private_addresses,
            "webhooks_to_private_addresses",
        );
        let webhooks = Webhooks::new(store, keys, clock, tasks, metrics, objects, addresses);
        let log = AuditLog::new(store, keys, objects, runs);
        Self {
            members: Members::new(objects),
            tenants: Tenants::new(store, clock, objects, &bundles),
            events: Events::new(store, tasks, &authenticator, load, runs),
            approvals: Approvals::new(
                store, keys, clock, objects, &decider, evidence, &rules, runs, &webhooks,
            ),
            user_answers: UserAnswers::new(store, keys, clock, &counters, runs),
            suggester: Suggester::new(store, keys, objects, evidence, &rules, runs),
            exports: Exports::new(store, keys, clock, &log, runs),
            recorded: RecordedCalls::new(store, keys, evidence, &core.messages, runs),
            retention: Retention::new(store, clock, objects, &rules, runs),
            sweeper: Sweeper::new(store, clock, &budgets, &replicas, runs),
            core,
            authenticator,
            replicas,
            bundles,
            shadows,
            agents,
            rules,
            profiles,
            run_creator,
            run_ender,
            budgets,
            tallies,
            decider,
            webhooks,
            log,
        }
    }

    fn start_background_work(&self) {
        let (tasks, log_delay) = (&self.core.tasks, self.core.config.log_delay);
        tasks.repeat(&self.sweeper, SHORT_INTERVAL, "expiries", async |it| it.sweep().await);
        tasks.repeat(&self.core.store, WAITERS_INTERVAL, "waking waiters", async |it| {
            Ok(it.poll_for_waiters().await?)
        });
        tasks.repeat(&self.webhooks, SHORT_INTERVAL, "webhooks", async |it| it.dispatch().await);
        tasks.repeat(&self.run_ender, SHORT_INTERVAL, "revocations", async |it| {
            it.finish_revocations().await
        });
        tasks.repeat(&self.shadows, SHORT_INTERVAL, "shadows", async |it| {
            it.refresh_shadows().await
        });
        tasks.repeat(&self.shadows, SHORT_INTERVAL, "shadows' records", async |it| {
            it.record_shadows().await
        });
        tasks.repeat(&self.retention, RETENTION_INTERVAL, "erasures", async |it| {
            it.erase_expired_evidence().await
        });
        tasks.repeat(&self.tallies, TALLIES_INTERVAL, "the overview", async |it| {
            it.write_tallies().await
        });
        tasks.repeat(&self.tallies, RETENTION_INTERVAL, "the overview's old counts", async |it| {
            it.forget_old_tallies().await
        });
        tasks.repeat(&self.log, log_delay, "the log", async |it| it.log_new_events().await);
        // The first search comes soon after the start, which may follow a crash.
        let due = Arc::new(tokio::sync::Mutex::new(Instant::now()));
        tasks.repeat(&self.log, log_delay, "the log", move |log| {
            let due = Arc::clone(&due);
            async move {
                let mut due = due.lock().await;
                if *due <= Instant::now() {
                    log.log_missed_runs(None).await?;
                    *due = Instant::now() + MISSED_RUNS_INTERVAL;
                }
                Ok(())
            }
        });
    }
}
