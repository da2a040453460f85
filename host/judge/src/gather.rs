//! Collects the intent that a call's turn may rely on, and no more.

use lockgate_api::Result;
use lockgate_gate::{Ancestry, FrozenRun, Horizon, IntentType, Name, Threads, Turn};
use lockgate_runtime::{
    decide::JUDGE_INPUT_BYTES_MAX,
    runs::{Body, LiveRun, Message},
};
use lockgate_store::Claim;

use crate::{
    consult::ModelJudge,
    question::{IntentEntry, TOO_LARGE},
};

const MESSAGES_READ_AT_ONCE: u64 = 256;
const ERASED: &str = "intent_erased";

/// What was found, or the code for why the judge cannot be asked.
type Found<T> = Result<Result<T, &'static str>>;

#[derive(Default)]
pub(crate) struct Gathered {
    pub intent: Vec<IntentEntry>,
    pub thread_message: Option<String>,
}

impl ModelJudge {
    /// The claim's turn, if it is one, and its ancestry.
    pub(crate) async fn turn_of(
        &self,
        run: &FrozenRun,
        claim: &Claim,
    ) -> Result<(Option<Turn>, Ancestry)> {
        let owner = &claim.owner;
        Ok(match self.messages.turn(&run.id, owner.turn).await? {
            Some((turn, ancestry)) if turn.thread == owner.thread => (Some(turn), ancestry),
            None if owner.turn == 0 && owner.thread == Threads::main() => {
                (None, Ancestry::of_main_thread())
            }
            None if owner.turn != 0 => (None, Ancestry::Invalid),
            _ => (None, Ancestry::Missing),
        })
    }

    pub(crate) async fn gather(
        &self,
        run: &LiveRun,
        claim: &Claim,
        turn: Option<&Turn>,
        ancestry: Ancestry,
    ) -> Found<Gathered> {
        let ancestry = ancestry.as_of(claim.as_of);
        let horizons = match ancestry.horizons() {
            Ok(horizons) => horizons,
            Err(why) => return Ok(Err(why)),
        };
        let mut gathered = Gathered::default();
        gathered.intent.extend(self.run_agents.instructions_of(run).await?.map(|text| {
            IntentEntry {
                seq: 0,
                id: "agent".into(),
                r#type: IntentType::System,
                by: Name::constant("operator"),
                accompanies: None,
                text,
            }
        }));
        if let Some(turn) = turn
            && let Some((record, Message { body: Body::FromThread { .. }, .. })) =
                self.messages.message_at(&run.frozen.id, turn.trigger).await?
        {
            let Some((text, _)) = self.messages.text_of(&run.frozen.id, &record).await? else {
                return Ok(Err(ERASED));
            };
            gathered.thread_message = Some(text);
        }
        Ok(self.posted_within(&run.frozen, horizons, claim).await?.map(|posted| {
            gathered.intent.extend(posted);
            gathered
        }))
    }

    async fn posted_within(
        &self,
        run: &FrozenRun,
        horizons: &[Horizon],
        claim: &Claim,
    ) -> Found<Vec<IntentEntry>> {
        let (mut found, mut after, mut bytes) = (Vec::new(), 0, 0);
        loop {
            let records = self.store.intent(&run.id, after, MESSAGES_READ_AT_ONCE).await?;
            let is_last = (records.len() as u64) < MESSAGES_READ_AT_ONCE;
            for record in records {
                after = record.seq;
                let Message { thread, body: Body::Intent { r#type, by, accompanies }, .. } =
                    Message::read(&record)?
                else {
                    continue;
                };
                let reach = |horizon: &Horizon| {
                    if r#type.is_queued() { horizon.messages } else { horizon.instructions }
                };
                let counts = horizons
                    .iter()
                    .any(|horizon| horizon.thread == thread && record.seq <= reach(horizon))
                    && accompanies.as_ref().is_none_or(|(_, turn)| *turn <= claim.owner.turn);
                if !counts {
                    continue;
                }
                // With a part of the intent gone, the rest could say something else.
                let Some((text, _)) = self.messages.text_of(&run.id, &record).await? else {
                    return Ok(Err(ERASED));
                };
                bytes += text.len() + record.id.len();
                if bytes > JUDGE_INPUT_BYTES_MAX {
                    return Ok(Err(TOO_LARGE));
                }
                let accompanies = accompanies.map(|(call, _)| call);
                found.push(IntentEntry {
                    seq: record.seq,
                    id: record.id,
                    r#type,
                    by,
                    accompanies,
                    text,
                });
            }
            if is_last {
                return Ok(Ok(found));
            }
        }
    }
}
