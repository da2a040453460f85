//! Screens a recorded result again.

use std::sync::Arc;

use lockgate_api::ResultRecord;
use lockgate_engine::{ENGINE_VERSION, builtin::PLATFORM};
use lockgate_gate::{
    Arguments, Call, Effort, FrozenRun, Inputs, Policies, ResultVerdict, RunState, Site,
    must_see_result,
};
use lockgate_ledger::{Salt, verify::ScreeningSeen};
use lockgate_results::{Returned, Screened};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    AsRecorded, Prepared, Replay,
    Unmatched::{self, Mismatch, NotRepeatable},
    check_repeatable, compare_modules, have_same_effects, no_evidence, unreadable,
};

/// The part of a call's evidence that an archive has before a `tool.screened`.
#[derive(Deserialize)]
struct Evidence {
    tool: String,
    arguments: Box<RawValue>,
    site: Option<Site>,
    salt: Salt,
    result: ResultRecord,
}

impl Replay {
    pub(super) fn repeat_screening(
        &mut self,
        run: &Arc<FrozenRun>,
        recorded: &ScreeningSeen,
        evidence: Option<&str>,
    ) -> Result<(), Unmatched> {
        let Evidence { tool, arguments, site, salt, result: record } =
            serde_json::from_str(evidence.ok_or_else(no_evidence)?)
                .map_err(|error| unreadable(&error))?;
        if (recorded.failed, !recorded.unvouched) != (record.failed, record.is_vouched) {
            return Err(Mismatch(
                "its evidence and the ledger differ on how it was reported".into(),
            ));
        }
        let Prepared { tools, bundles } = self.prepared(run)?;
        let arguments = Arguments::parse(Some(arguments.get()), &run.limits);
        let arguments = arguments.map_err(|error| unreadable(&error))?;
        let call = Call { id: recorded.tool_call_id.clone(), tool, arguments, site };
        let tool = tools.resolve(&call.tool).ok_or_else(|| unreadable(&"it names no tool"))?;
        let policies =
            AsRecorded::new(&self.engine, run, bundles, &record.answers, record.facts.as_deref());
        let must_be_seen = must_see_result(&policies, &call, tool);
        let mismatch = |now| Mismatch(format!("recorded {}, but it gives {now}", recorded.verdict));
        let Some(text) = record.text else {
            // It was past the size limit, so no policy was asked.
            let due = if must_be_seen { ResultVerdict::Withhold } else { ResultVerdict::Pass };
            return if recorded.verdict == due { Ok(()) } else { Err(mismatch(due)) };
        };

        let inputs = Inputs {
            platform: &PLATFORM,
            run,
            tools: &tools,
            state: &RunState::default(),
            observed: &record.observed,
            call: &call,
            now_ms: record.now_ms,
            approved: &[],
        };
        let result = Arc::new(Returned::new(&text, record.failed));
        let facts = policies.facts(&inputs, tool, Effort::Full);
        let answers = policies.policies.screen(&inputs, tool, &facts, &result, Effort::Full);
        let answers = answers.map_err(|fault| NotRepeatable(fault.to_string()))?;
        check_repeatable(&recorded.modules, &recorded.engine, &answers)?;
        let again = Screened::or_unread(&result, &answers, must_be_seen);
        let is_withheld = |verdict| verdict == ResultVerdict::Withhold;
        if is_withheld(recorded.verdict) != is_withheld(again.verdict) {
            return Err(mismatch(again.verdict));
        }
        compare_modules(&recorded.modules, &answers)?;
        if !have_same_effects(&record.answers, &answers) {
            return Err(Mismatch(
                "what a policy read or asked to have redacted is not the same".into(),
            ));
        }
        let shown_digest = again.redacted_digest().map(|digest| salt.hide(digest));
        if (&recorded.codes, recorded.shown_digest) == (&again.codes, shown_digest) {
            Ok(())
        } else if recorded.engine == ENGINE_VERSION {
            Err(Mismatch(
                "the policies answer the same, but what is shown or its codes are not".into(),
            ))
        } else {
            let engine = &recorded.engine;
            Err(NotRepeatable(format!(
                "the policies answer the same, but `{engine:.64}` found other text"
            )))
        }
    }
}
