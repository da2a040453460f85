//! The narrow interface to a model, and the limits that hold whatever is behind it.

use std::{pin::Pin, sync::Arc, time::Duration};

use lockgate_api::{ModelPrices, Result};
use lockgate_gate::{Budget, Code, ToolName, Usage};
use lockgate_ledger::{BudgetChange, Inference, ReservationStatus, Tokens};
use lockgate_runtime::runs::budget;
use lockgate_store::{ReservationRecord, RunTx};

use crate::cost::{charge, max_cost};

const TIMEOUT: Duration = Duration::from_secs(20);
const OUTPUT_TOKENS_MAX: u64 = 1024;
/// What a chat template adds. Apart from that, no token is shorter than a byte.
const TEMPLATE_TOKENS: u64 = 256;
/// A booking that is not settled by then is charged in full.
pub(crate) const BOOKING_TIMEOUT_MS: u64 = 120_000;

/// A model that answers one request at a time, with no tools and no streaming.
pub trait Model: Send + Sync {
    /// Sends one prompt. The future is dropped if it outlasts the gate's timeout.
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
    ) -> Pin<Box<dyn Future<Output = Completion> + Send + 'a>>;
}

/// One request to a model: a system prompt and one user message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prompt {
    /// Lockgate's fixed instructions, to be sent as the system prompt.
    pub system: &'static str,
    /// `trusted` and `untrusted` are the two parts of the one user message. Each is a JSON object.
    pub trusted: String,
    /// The part of the user message that an attacker may have written.
    pub untrusted: String,
    /// The limit on output to pass to the model.
    pub max_output_tokens: u64,
}

/// What came of one request to a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completion {
    /// The model's answer, with any thinking removed.
    pub text: Result<String, Failure>,
    /// The tokens that the provider reported, if it reported any.
    pub usage: Option<Tokens>,
}

/// Why a model gave no usable answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The request never reached the model, and costs nothing.
    Unreachable,
    /// The server answered with this error status.
    Refused(u16),
    /// The exchange failed after connecting, so the model may have run.
    Transport,
    /// No answer came before the deadline.
    Timeout,
    /// The model reached a token limit before it finished.
    Truncated,
    /// The answer was not in the form that was asked for.
    OddAnswer,
}

/// A model that serves as the judge or the reader.
#[derive(Clone)]
#[non_exhaustive]
pub struct Advisor {
    /// The model's name in the ledger.
    pub name: ToolName,
    /// Without prices, the model is not consulted in a run that has a cap on cost.
    pub prices: Option<ModelPrices>,
    model: Arc<dyn Model>,
}

/// The outcome of one request: the parsed answer and its usage, but not the model's raw text.
pub(crate) struct Advice<T> {
    pub answer: Option<T>,
    pub inference: Inference,
}

impl Prompt {
    pub(crate) fn new(system: &'static str, trusted: String, untrusted: String) -> Self {
        Self { system, trusted, untrusted, max_output_tokens: OUTPUT_TOKENS_MAX }
    }

    pub(crate) fn input_bytes(&self) -> usize {
        self.trusted.len() + self.untrusted.len()
    }
}

impl Completion {
    /// A failure may have usage too, as when the answer was cut short.
    pub fn new(text: Result<String, Failure>, usage: Option<Tokens>) -> Self {
        Self { text, usage }
    }
}

impl From<Failure> for Completion {
    fn from(failure: Failure) -> Self {
        Self::new(Err(failure), None)
    }
}

impl Failure {
    fn code(self) -> Code {
        Code::constant(match self {
            Self::Refused(status) => {
                return format!("http_{status}").parse().unwrap_or(Code::constant("refused"));
            }
            Self::Unreachable => "unreachable",
            Self::Transport => "transport_error",
            Self::Timeout => "timeout",
            Self::Truncated => "max_tokens",
            Self::OddAnswer => "odd_answer",
        })
    }

    /// Whether the request cannot have been billed. After a gateway error, the model may still be
    /// running.
    fn is_free(self) -> bool {
        match self {
            Self::Refused(status) => !matches!(status, 502 | 504 | 524),
            other => other == Self::Unreachable,
        }
    }
}

impl Advisor {
    /// The advisor starts with no prices.
    pub fn new(name: ToolName, model: impl Model + 'static) -> Self {
        Self { name, prices: None, model: Arc::new(model) }
    }

    /// The most that `prompt` could use, or the code for why it cannot be booked.
    pub(crate) fn max_usage(
        &self,
        prompt: &Prompt,
        budget: &Budget,
    ) -> Result<Usage, &'static str> {
        if budget.max_cost.is_some() && self.prices.is_none() {
            return Err("unpriced");
        }
        let input = (prompt.system.len() + prompt.input_bytes()) as u64 + TEMPLATE_TOKENS;
        let cost =
            self.prices.map_or(0, |prices| max_cost(&prices, input, prompt.max_output_tokens));
        Ok(Usage { calls: 0, tokens: input + prompt.max_output_tokens, cost })
    }

    /// Asks the model. If it reports no usage, the request is charged all that was `booked`, unless
    /// it cannot have been billed.
    pub(crate) async fn ask<T>(
        &self,
        prompt: &Prompt,
        booked: Usage,
        read: fn(&str) -> Option<T>,
    ) -> Advice<T> {
        let completion = tokio::time::timeout(TIMEOUT, self.model.complete(prompt)).await;
        let Completion { text, usage } = completion.unwrap_or_else(|_| Failure::Timeout.into());
        let answer = text.and_then(|text| read(&text).ok_or(Failure::OddAnswer));
        let failure = answer.as_ref().err().copied();
        let charged = match usage {
            Some(tokens) => charge(tokens, self.prices.as_ref()),
            None if failure.is_some_and(Failure::is_free) => Usage::default(),
            None => booked,
        };
        let stop_reason = failure.map_or(Code::constant("end_turn"), Failure::code);
        if failure.is_some() {
            tracing::warn!(model = %self.name, "the model gave no answer: {stop_reason}");
        }
        let inference =
            Inference { model: Some(self.name.clone()), stop_reason, reported: usage, charged };
        Advice { answer: answer.ok(), inference }
    }
}

impl<T> Advice<T> {
    /// The advice when no request was made. `why` is recorded as the stop reason.
    pub fn unasked(why: &'static str) -> Self {
        let inference = Inference {
            model: None,
            stop_reason: Code::constant(why),
            reported: None,
            charged: Usage::default(),
        };
        Self { answer: None, inference }
    }
}

/// Makes a booking count for what was really used, unless it is settled already.
pub(crate) fn settle(tx: &mut RunTx<'_>, booking: ReservationRecord, charged: Usage, now_ms: u64) {
    if booking.status != ReservationStatus::Settled {
        // This fails only for usage past any budget, and then what was booked stays charged.
        drop(budget::charge(tx, booking, BudgetChange::Settled, charged, now_ms));
    }
}
