//! The one way in for a tool call.

use std::{sync::Arc, time::Duration};

use lockgate_gate::{
    Arguments, Call, CallId, Decision, Limits, Name, RunId, Site, TurnRef, Verdict,
    json::JsonError, refuse_if_late,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::{
    Caller, Error, Lockgate, Result,
    access::Action,
    evidence::{ContentKey, Evidence},
    judge::{Conversation, waiting::Patience},
    lanes::QUICK_ARGUMENT_BYTES,
    load::BodyReservation,
    pass::{Pass, Passed},
    record,
    runs::LiveRun,
    threads::Placement,
};

/// A waiter reads its row this often even if nothing wakes it.
pub(crate) const POLL: Duration = Duration::from_secs(1);
const EXPLANATION_BYTES_MAX: usize = 2 << 10;
const SITE_BYTES_MAX: usize = 64 << 10;
/// The longest that one request waits for a card.
pub const WAIT_MAX: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CallRequest {
    /// Names the call within its run. Sending it again is a retry.
    pub tool_call_id: CallId,
    pub tool: String,
    /// Absent or null means `{}`.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// What the caller saw on the agent's machine: the working `directory`, and the symbolic
    /// `links` on the way to the call's paths, each with its target.
    #[serde(default, deserialize_with = "lockgate_gate::json::optional_object")]
    #[schema(value_type = Option<Object>)]
    pub site: Option<Site>,
    /// The caller will put an ask to the agent's own user. If the run permits that and no group is
    /// named, the answer is then a final `require_approval`, with no card.
    #[serde(default)]
    pub hand_over: bool,
    /// The agent's own words, up to 2 KiB. They decide nothing, and a card shows them as a quotation.
    pub explanation: Option<String>,
    /// The thread that makes the call: `main` by default.
    pub thread: Option<Name>,
    /// The id of the turn that makes it: its thread's latest by default.
    pub turn: Option<u64>,
    /// The agent's conversation, for the judge, who takes it as data. It is never stored.
    #[schema(value_type = Option<Vec<Object>>)]
    pub conversation: Option<Box<RawValue>>,
    #[serde(skip)]
    wait: Duration,
    /// Freed once the call is parsed. From then on, its turn bounds the memory of a large call.
    #[serde(skip)]
    _reservation: BodyReservation,
}

#[derive(Clone)]
pub(crate) struct Parsed {
    pub call: Arc<Call>,
    pub evidence: Evidence,
    pub placement: Placement,
    pub conversation: Option<Arc<Conversation>>,
}

impl CallRequest {
    /// `arguments` is JSON text.
    pub fn new(tool_call_id: &str, tool: &str, arguments: &str) -> Result<Self> {
        let id = tool_call_id.parse().map_err(|rule| Error::invalid("tool_call_id", rule))?;
        let arguments =
            RawValue::from_string(arguments.into()).map_err(|e| Error::invalid("arguments", e))?;
        Ok(Self::of(id, tool.into(), Some(arguments), None))
    }

    /// An id for a call that came with none.
    pub fn new_id() -> String {
        format!("call_{}", hex::encode(crate::new_id(crate::Clock::default().now_ms())))
    }

    pub(crate) fn of(
        tool_call_id: CallId,
        tool: String,
        arguments: Option<Box<RawValue>>,
        site: Option<Site>,
    ) -> Self {
        Self {
            tool_call_id,
            tool,
            arguments,
            site,
            hand_over: false,
            explanation: None,
            thread: None,
            turn: None,
            conversation: None,
            wait: Duration::ZERO,
            _reservation: BodyReservation::default(),
        }
    }

    /// If the call needs approval or is paused, waits up to this long, an hour at most.
    pub fn waiting(self, wait: Duration) -> Self {
        Self { wait: wait.min(WAIT_MAX), ..self }
    }

    #[doc(hidden)]
    pub fn holding(self, reservation: BodyReservation) -> Self {
        Self { _reservation: reservation, ..self }
    }

    fn parse(self, limits: &Limits) -> Result<Parsed> {
        let text = self.arguments.as_deref().map(RawValue::get);
        let arguments = Arguments::parse(text, limits).map_err(|error| match error {
            JsonError::TooLarge { .. } => Error::TooLarge(format!("arguments: {error}")),
            _ => Error::invalid("arguments", error),
        })?;
        let call = Call { id: self.tool_call_id, tool: self.tool, arguments, site: self.site };
        if call.site_text().is_some_and(|text| text.len() > SITE_BYTES_MAX) {
            return Err(Error::TooLarge(format!("site: past the limit of {SITE_BYTES_MAX} bytes")));
        }
        if self.explanation.as_ref().is_some_and(|text| text.len() > EXPLANATION_BYTES_MAX) {
            return Err(Error::TooLarge(format!(
                "explanation: past the limit of {EXPLANATION_BYTES_MAX} bytes"
            )));
        }
        let evidence = Evidence::of(&call, self.explanation)?;
        let conversation =
            self.conversation.map(|text| Conversation::parse(&text, limits).map(Arc::new));
        let placement = Placement { thread: self.thread, turn: self.turn };
        Ok(Parsed {
            call: Arc::new(call),
            evidence,
            placement,
            conversation: conversation.transpose()?,
        })
    }
}

impl Lockgate {
    /// Answers a tool call. The decision is on disk before it is returned.
    ///
    /// A retry gets the same card while the call is pending, and the same decision afterwards,
    /// marked as a `repeat`. It is never allowed once the run has ended or is out of time.
    /// On any error the call must not run, and may be sent again.
    pub async fn decide(
        &self,
        caller: &Caller,
        run: &RunId,
        request: CallRequest,
    ) -> Result<Decision> {
        let run = self.run_for(caller, Action::Call, run).await?;
        let (wait, hand_over) = (request.wait, request.hand_over && run.frozen.hand_over);
        if !run.frozen.bindings.is_empty() {
            Box::pin(self.look_for_drift(&run, &request.tool)).await?;
        }
        let (parsed, large_turn) = self.parse_call(&run, request).await?;
        let (id, began) = (parsed.call.id.clone(), Instant::now());
        let content = parsed.evidence.content_key(&self.0.keys, &run.frozen.id, &id);
        let patience = Patience::new(caller, began + wait, &parsed.call, None);
        let pass =
            Pass { hand_over, patience: Some(patience), ..Pass::new(&run, parsed, &content) };
        let (mut decision, first_turn) = match self.pass_through_gate(pass).await? {
            Passed::Decided(decision) | Passed::Ended(decision) => (decision, None),
            Passed::Known(known) if known.fingerprint == content.fingerprint() => {
                let turn = known.decision.turn.clone();
                (record::decision(&run.frozen, &id, known, &content)?, Some(turn))
            }
            Passed::Known(_) | Passed::Joined(_) => return Err(conflict(&id)),
        };
        drop(large_turn);
        let is_retry = first_turn.is_some();
        if decision.verdict == Verdict::RequireApproval && (is_retry || !wait.is_zero()) {
            if !wait.is_zero() {
                self.start_waiting(caller)?;
            }
            decision = Box::pin(self.follow(caller, &run, &id, &content, began + wait)).await?;
        }
        // An ask with no card is for the caller to settle, and so could still run too.
        let is_pending =
            decision.verdict == Verdict::RequireApproval && decision.approval_id.is_some();
        if let Some(turn) = first_turn.filter(|_| decision.verdict != Verdict::Deny && !is_pending)
        {
            Box::pin(self.refuse_late_retry(&run, &turn)).await?;
        }
        decision.repeat = is_retry;
        Ok(decision)
    }

    /// An error and not a denial, since the ledger has the call's one decision already.
    async fn refuse_late_retry(&self, run: &LiveRun, turn: &TurnRef) -> Result<()> {
        let is_interrupted = self.threads_of(run).await?.threads.is_interrupted(turn);
        refuse_if_late(&run.frozen, &run.state(), is_interrupted, self.now_ms()).map_err(|denial| {
            Error::Conflict(format!("do not run this call: {}", denial.reason.message))
        })
    }

    /// The last part is to be held for as long as a large call is being judged.
    pub(crate) async fn parse_call(
        &self,
        run: &LiveRun,
        request: CallRequest,
    ) -> Result<(Parsed, Option<impl Sized>)> {
        let limits = run.frozen.limits;
        let bytes = |text: &Option<Box<RawValue>>| text.as_ref().map_or(0, |text| text.get().len());
        if bytes(&request.arguments) + bytes(&request.conversation) <= QUICK_ARGUMENT_BYTES {
            return request.parse(&limits).map(|parsed| (parsed, None));
        }
        let turn = self.0.lanes.large_turn(&self.0.load, run).await;
        let parsed = tokio::task::spawn_blocking(move || request.parse(&limits)).await??;
        // Of a large conversation, little is kept.
        let is_large = parsed.call.arguments.text().len() > QUICK_ARGUMENT_BYTES;
        Ok((parsed, is_large.then_some(turn)))
    }

    /// Reads a pending call's row until it is final or the wait is over.
    pub(crate) async fn follow(
        &self,
        caller: &Caller,
        run: &LiveRun,
        id: &CallId,
        content: &ContentKey,
        until: Instant,
    ) -> Result<Decision> {
        let store = &self.0.store;
        loop {
            let changed = store.next_change(&run.frozen.id);
            let known = store.call(&run.frozen.id, id).await?.ok_or(Error::NotFound("call"))?;
            let decision = record::decision(&run.frozen, id, known, content)?;
            let (Verdict::RequireApproval, Some(card)) = (decision.verdict, &decision.approval_id)
            else {
                return Ok(decision);
            };
            let card = store.approval(card).await?.ok_or(Error::NotFound("approval"))?;
            let card_time = Duration::from_millis(card.expires_at_ms.saturating_sub(self.now_ms()));
            if card_time.is_zero() {
                self.expire_card(run, &card.id).await?;
                continue;
            }
            if Instant::now() >= until || self.0.stopping.is_cancelled() {
                return Ok(decision);
            }
            self.start_long_wait(caller)?;
            tokio::select! {
                () = changed => {}
                () = self.0.stopping.cancelled() => {}
                () = tokio::time::sleep_until(until.min(Instant::now() + POLL.min(card_time))) => {}
            }
        }
    }
}

pub(crate) fn conflict(id: &CallId) -> Error {
    Error::Conflict(format!(
        "tool_call_id `{id}` already names a call with another tool or other arguments"
    ))
}
