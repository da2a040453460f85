//! Follows one run's events: their chain, what they name, and whether their order is possible.

use std::collections::{HashMap, HashSet};

use lockgate_gate::{
    ApprovalId, CallId, Digest, FrozenRun, Name, ReservationKey, Ruling, RunId, RunState, Source,
    Usage, Verdict,
};

use super::{
    Checked, Counts, DecisionSeen, Observer, check_limit,
    events::{
        Answered, Booking, Chosen, Common, Created, OnCard, OnConnection, OnExecution, Raised,
        Requested, Ruled, ScreeningSeen,
    },
    evidence,
    executions::Executions,
    log::{Heads, Log},
    parse,
    policies::Contents,
    require,
    results::Results,
    wrong,
};
use crate::Chain;

const CALLS_MAX: usize = 20_000_000;

pub struct RunCheck {
    pub frozen: FrozenRun,
    digest: Digest,
    heads: Heads,
    modules: Vec<(Name, Name, Digest)>,
    chain: Chain,
    /// The run's state after the events so far.
    state: RunState,
    bookings: HashMap<ReservationKey, Usage>,
    /// The ids of calls and cards, as short hashes.
    taken_ids: HashSet<[u8; 16]>,
    cards: HashMap<CallId, Call>,
    /// The calls that were handed over and have no answer yet, as short hashes.
    unanswered: HashSet<[u8; 16]>,
    executions: Executions,
    results: Results,
    /// The judge's rulings on calls that have no final decision yet. Late rulings are left out.
    rulings: HashMap<CallId, Ruling>,
    /// The call that the next event must decide.
    due: Option<(Call, Cause)>,
    evidence: Option<String>,
}

struct Call {
    requested: Requested,
    /// The `inputs_digest` of each evaluation of the call so far.
    inputs_digests: Vec<Option<Digest>>,
    /// The card that it last waited on, and when that expires.
    card: Option<(ApprovalId, u64)>,
}

/// The event that made a decision due.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Request,
    Approval,
    Refusal,
}

impl RunCheck {
    pub fn new(payload: &str) -> Checked<Self> {
        Ok(Self {
            frozen: parse("frozen run", payload)?,
            digest: Digest::of(payload),
            heads: Heads::default(),
            modules: Vec::new(),
            chain: Chain::default(),
            state: RunState::default(),
            bookings: HashMap::new(),
            taken_ids: HashSet::new(),
            cards: HashMap::new(),
            unanswered: HashSet::new(),
            executions: Executions::default(),
            results: Results::default(),
            rulings: HashMap::new(),
            due: None,
            evidence: None,
        })
    }

    /// Returns the run's id, and the `seq` of the event that is expected next.
    pub fn position(&self) -> (RunId, u64) {
        (self.frozen.id.clone(), self.chain.seq + 1)
    }

    /// Finds the run in the log and its bundles in the archive, and checks them against `policies`.
    pub fn validate(
        &mut self,
        log: &mut Log,
        contents: &mut Contents,
        policies: &[Digest],
    ) -> Checked {
        let run = &self.frozen;
        (self.heads, self.modules) = (log.take_run(run)?, contents.modules_of(run)?);
        // A run's `policy_digest` stands for all of its bundles together.
        if policies.is_empty() || policies.contains(&run.policy_digest) {
            return Ok(());
        }
        let others: Vec<_> = run
            .bundles
            .iter()
            .filter(|bundle| !policies.contains(&bundle.digest))
            .map(|bundle| format!("`{}` at {}", bundle.name, bundle.digest))
            .collect();
        require!(
            !run.bundles.is_empty(),
            "the policy given was not the one in force: the run froze no bundle"
        );
        require!(
            others.is_empty(),
            "the policy given was not the one in force: the run froze {}, which no --policy names. A directory with no bundle.lock takes this Lockgate's built-in modules, which may be newer",
            others.join(" and ")
        );
        Ok(())
    }

    pub fn finish(&self) -> Checked {
        require!(
            self.chain.seq == self.heads.last_seq(),
            "it is missing: the log has this run up to seq {}",
            self.heads.last_seq()
        );
        require!(
            self.due.is_none() && self.evidence.is_none(),
            "a call is left without its verdict event"
        );
        Ok(())
    }

    pub fn evidence(&mut self, payload: &str) -> Checked {
        require!(
            self.evidence.is_none() && self.due.is_none(),
            "the evidence before it belongs to no call"
        );
        self.evidence = Some(payload.into());
        Ok(())
    }

    pub fn event(
        &mut self,
        payload: &str,
        counts: &mut Counts,
        observer: &mut dyn Observer,
    ) -> Checked {
        let mut chain = self.chain;
        self.heads.follow(&mut chain, payload).map_err(wrong)?;
        let Common { run_id, at_ms, r#type } = parse("event", payload)?;
        self.heads.check_time(chain.seq, at_ms)?;
        require!(run_id == self.frozen.id, "it is an event of another run");
        require!(
            (r#type == "run.created") == (chain.seq == 1),
            "a run starts with `run.created`, and has only one"
        );
        let is_decision =
            matches!(r#type, "tool.decision" | "approval.requested" | "approval.handed_over");
        require!(is_decision || self.due.is_none(), "the call before it has no verdict event");
        match r#type {
            _ if is_decision => {
                self.decision(r#type, parse("event", payload)?, observer)?;
                counts.decisions += 1;
            }
            "run.created" => self.created(parse("event", payload)?)?,
            "tool.requested" => {
                let requested: Requested = parse("event", payload)?;
                require!(
                    self.take_id("call", requested.tool_call_id.as_str())?,
                    "the call `{}` is requested twice",
                    requested.tool_call_id
                );
                counts.calls += 1;
                counts.calls_with_evidence += u64::from(self.evidence.is_some());
                self.due = Some((
                    Call { requested, inputs_digests: Vec::new(), card: None },
                    Cause::Request,
                ));
            }
            "approval.voted" | "approval.decided" => {
                self.on_card(parse("event", payload)?, r#type == "approval.decided")?
            }
            "approval.answered" => self.answered(parse("event", payload)?)?,
            "tool.started" | "tool.withheld" | "tool.brokered" => {
                require!(
                    r#type != "tool.started" || !self.state.ended,
                    "a call starts after the run has ended"
                );
                let event: OnExecution = parse("event", payload)?;
                self.executions.follow(r#type, &event)?;
                self.results.executed(r#type, &event.tool_call_id, event.outcome)?;
            }
            "tool.screened" => {
                self.screening(&parse("event", payload)?, observer)?;
                counts.results += 1;
            }
            "counters.given_back" => self.results.given_back(parse("event", payload)?)?,
            "model.called" | "git.requested" => {
                let OnConnection { connection } = parse("event", payload)?;
                require!(
                    self.frozen.bindings.iter().any(|binding| binding.connection == connection),
                    "the run is not bound to `{connection}`"
                );
            }
            "judge.ruled" => {
                let Ruled { tool_call_id, decision, late } = parse("event", payload)?;
                if !late {
                    self.rulings.insert(tool_call_id, decision);
                }
            }
            "intent.posted" | "thread.messaged" | "turn.started" | "thread.interrupted"
            | "thread.paused" | "thread.resumed" | "reader.read" => {}
            "run.erased" => {
                require!(self.state.ended, "the data of a live run is erased");
            }
            "run.yolo" => {
                let Chosen { by } = parse("event", payload)?;
                require!(
                    self.frozen.agent.as_ref().is_some_and(|agent| agent.user.name == by),
                    "it is not the choice of the run's own person"
                );
            }
            "run.ended" => {
                require!(
                    !self.state.ended && self.cards.is_empty(),
                    "the run ends twice, or with a card open"
                );
                self.state.ended = true;
            }
            "budget.raised" => self.state.budget = parse::<Raised>("event", payload)?.to,
            "budget.reserved" | "budget.settled" | "budget.released" | "budget.expired" => {
                let Booking { key, usage } = parse("event", payload)?;
                let earlier = self.bookings.insert(key, usage).unwrap_or_default();
                check_limit(self.bookings.len(), CALLS_MAX, "bookings in a run")?;
                self.state.used = self
                    .state
                    .used
                    .minus(earlier)
                    .plus(usage)
                    .ok_or_else(|| wrong("the usage is past any budget"))?;
            }
            other => {
                return Err(wrong(format_args!(
                    "its type, `{other:.64}`, is unknown to this Lockgate"
                )));
            }
        }
        let may_have_evidence =
            self.due.as_ref().is_some_and(|(_, cause)| *cause != Cause::Refusal);
        require!(
            self.evidence.is_none() || may_have_evidence,
            "the evidence before it belongs to no call"
        );
        self.chain = chain;
        counts.events += 1;
        Ok(())
    }

    fn created(&mut self, event: Created) -> Checked {
        let run = &self.frozen;
        require!(
            event.run_digest == self.digest,
            "the frozen run has been changed: it does not have this event's run_digest"
        );
        let named = (
            event.policy_digest,
            &event.bundles,
            event.tools_digest,
            event.trust_tier,
            event.autonomous,
            event.confined,
        );
        require!(
            named
                == (
                    run.policy_digest,
                    &run.bundles,
                    run.tools_digest,
                    run.trust_tier,
                    run.autonomous,
                    run.confined
                ),
            "it disagrees with the frozen run"
        );
        self.state.budget = event.budget;
        Ok(())
    }

    fn on_card(&mut self, event: OnCard<'_>, closes: bool) -> Checked {
        let open = self.cards.get(&event.tool_call_id).and_then(|call| call.card.as_ref());
        let (_, expires_at_ms) =
            open.filter(|(card, _)| *card == event.approval_id).ok_or_else(|| {
                wrong(format_args!(
                    "the card {} is not open: it was decided already, or never opened",
                    event.approval_id
                ))
            })?;
        let approves = !closes || event.decision == Some("approve");
        require!(
            approves || matches!(event.decision, Some("deny" | "expire" | "close")),
            "its decision is unknown"
        );
        require!(
            !approves || (event.by.is_some() && event.at_ms < *expires_at_ms),
            "the card is approved by nobody, or after it expired"
        );
        if closes {
            let cause = if approves { Cause::Approval } else { Cause::Refusal };
            self.due = self.cards.remove(&event.tool_call_id).map(|call| (call, cause));
        }
        Ok(())
    }

    fn answered(&mut self, Answered { tool_call_id, decision }: Answered<'_>) -> Checked {
        require!(
            self.unanswered.remove(&short_hash("call", tool_call_id.as_str())),
            "the call `{tool_call_id}` was not handed over, or has been answered already"
        );
        require!(matches!(decision, "approve" | "deny"), "its decision is unknown");
        require!(!self.state.ended, "an ask is answered after the run has ended");
        Ok(())
    }

    fn screening(&mut self, event: &ScreeningSeen, observer: &mut dyn Observer) -> Checked {
        require!(!self.state.ended, "a result is screened after the run has ended");
        require!(
            event.inputs_digest.is_some() || !self.frozen.evidence,
            "it pins no inputs, though the run keeps evidence"
        );
        let evidence = self.evidence.take();
        self.results.screened(event, &self.modules, evidence.as_deref())?;
        observer.screening(event, evidence.as_deref());
        Ok(())
    }

    fn decision(
        &mut self,
        r#type: &str,
        mut event: DecisionSeen,
        observer: &mut dyn Observer,
    ) -> Checked {
        let due =
            self.due.take().filter(|(call, _)| call.requested.tool_call_id == event.tool_call_id);
        let (mut call, cause) = due.ok_or_else(|| {
            wrong(format_args!(
                "the call `{}` is evaluated with no request or decided card before it",
                event.tool_call_id
            ))
        })?;
        event.ruling = match r#type {
            "approval.requested" => self.rulings.get(&event.tool_call_id).copied(),
            _ => self.rulings.remove(&event.tool_call_id),
        };
        let fitting = if event.verdict == Verdict::Allow { Ruling::Allow } else { Ruling::Deny };
        require!(
            event.source != Source::Judge
                || (r#type == "tool.decision" && event.ruling == Some(fitting)),
            "it claims a ruling that the judge did not give"
        );
        let (is_denial, modules) = (event.verdict == Verdict::Deny, event.modules.iter());
        require!(is_denial || !self.state.ended, "the call goes on after the run has ended");
        require!(
            event.policy_digest == self.frozen.policy_digest,
            "it names {}, which is not the frozen policy",
            event.policy_digest
        );
        let frozen = self.modules.iter().map(|(bundle, policy, digest)| (bundle, policy, *digest));
        require!(
            (is_denial && event.modules.is_empty())
                || modules.map(|each| (&each.bundle, &each.policy, each.digest)).eq(frozen),
            "its modules are not those of the frozen bundles"
        );
        require!(
            (r#type == "tool.decision") == (event.verdict != Verdict::RequireApproval),
            "its verdict does not fit its type"
        );
        require!(
            is_denial || cause != Cause::Refusal,
            "the call goes on though its card was not approved"
        );
        let is_remembered = event.verdict == Verdict::Allow
            && event.code.as_str() == "remembered"
            && !event.remembered.is_empty();
        require!(
            event.source != Source::Approval || cause != Cause::Request || is_remembered,
            "it claims an approval that nobody gave"
        );
        require!(
            event.remembered.is_empty() || !(is_denial || self.frozen.autonomous),
            "it names remembered rules, where none can count"
        );

        let (opens_a_card, decided_card) =
            (r#type == "approval.requested", call.card.as_ref().map(|(card, _)| card));
        require!(
            opens_a_card || event.approval_id.as_ref() == decided_card,
            "it names another card than the call's"
        );
        require!(
            r#type != "approval.handed_over" || (self.frozen.hand_over && cause == Cause::Request),
            "the ask is handed over, where it needs a card"
        );

        if cause == Cause::Refusal {
            observer.card_denied();
            return Ok(());
        }
        require!(
            event.inputs_digest.is_some() || !self.frozen.evidence,
            "it pins no inputs, though the run keeps evidence"
        );
        if event.verdict == Verdict::Allow {
            self.executions.allow(&event.tool_call_id);
            self.results.allow(&call.requested);
        }
        if r#type == "approval.handed_over" {
            self.unanswered.insert(short_hash("call", event.tool_call_id.as_str()));
        }
        call.inputs_digests.push(event.inputs_digest);
        let evidence = self.evidence.take();
        evidence.as_ref().map_or(Ok(()), |text| {
            evidence::check(text, &call.requested, &call.inputs_digests, !opens_a_card)
        })?;
        observer.pass(
            &event,
            self.state,
            evidence.as_deref().map(|text| (text, call.inputs_digests.len() - 1)),
        );
        if cause == Cause::Request && !matches!(event.source, Source::Run | Source::Budget) {
            self.state.used = self.state.used.plus(Usage::ONE_CALL).unwrap_or(self.state.used);
        }
        if opens_a_card {
            let (card, expires_at_ms) = event
                .approval_id
                .zip(event.expires_at_ms)
                .ok_or_else(|| wrong("it names no card, or no expiry"))?;
            require!(self.take_id("card", card.as_str())?, "the card {card} is opened twice");
            self.cards
                .insert(event.tool_call_id, Call { card: Some((card, expires_at_ms)), ..call });
        }
        Ok(())
    }

    /// Notes that an id is taken, and returns whether it was free.
    fn take_id(&mut self, kind: &str, id: &str) -> Checked<bool> {
        check_limit(self.taken_ids.len(), CALLS_MAX, "calls in a run")?;
        Ok(self.taken_ids.insert(short_hash(kind, id)))
    }
}

pub fn short_hash(kind: &str, id: &str) -> [u8; 16] {
    let digest = Digest::of_parts(&[kind.as_bytes(), id.as_bytes()]);
    std::array::from_fn(|index| digest.as_bytes()[index])
}
