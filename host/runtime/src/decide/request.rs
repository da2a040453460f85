//! Parses a call, within its size limits.

use std::sync::Arc;

use lockgate_api::{CallRequest, Error, Evidence, Result};
use lockgate_gate::{Arguments, Call, Limits, json::JsonError};
use serde_json::value::RawValue;

use super::{conversation::Conversation, lanes::Lanes};
use crate::{
    identity::{BodyReservation, QUICK_ARGUMENT_BYTES},
    runs::{LiveRun, RequestedTurn},
    tasks::spawn_blocking,
};

const EXPLANATION_BYTES_MAX: usize = 2 << 10;
const SITE_BYTES_MAX: usize = 64 << 10;

/// A request whose arguments have been parsed.
#[derive(Clone)]
pub struct ParsedCall {
    pub call: Arc<Call>,
    /// The call's evidence so far.
    pub evidence: Box<Evidence>,
    pub requested_turn: RequestedTurn,
    pub conversation: Option<Arc<Conversation>>,
    /// The caller offers to put an ask to the agent's own user.
    pub hand_over: bool,
    /// The caller cannot pass a result through the reader.
    pub lacks_reader: bool,
}

impl Lanes {
    /// Parses a small call inline, and a large one on a thread. A large call comes with a permit that
    /// bounds its memory from then on, so `body` is released.
    pub async fn parse_call(
        &self,
        run: &LiveRun,
        request: CallRequest,
        body: BodyReservation,
    ) -> Result<(ParsedCall, Option<impl Sized>)> {
        let bytes = |text: &Option<Box<RawValue>>| text.as_ref().map_or(0, |text| text.get().len());
        if bytes(&request.arguments) + bytes(&request.conversation) <= QUICK_ARGUMENT_BYTES {
            return parse(request, &run.frozen.limits).map(|parsed| (parsed, None));
        }
        Box::pin(self.parse_large_call(run, request, body)).await
    }

    async fn parse_large_call(
        &self,
        run: &LiveRun,
        request: CallRequest,
        body: BodyReservation,
    ) -> Result<(ParsedCall, Option<impl Sized>)> {
        let (limits, permit) = (run.frozen.limits, self.large_permit(run).await);
        let parsed = spawn_blocking(move || {
            let _body = body;
            parse(request, &limits)
        })
        .await??;
        // Little of a large conversation is kept, so only large arguments need the permit.
        let is_large = parsed.call.arguments.text().len() > QUICK_ARGUMENT_BYTES;
        Ok((parsed, is_large.then_some(permit)))
    }
}

fn parse(request: CallRequest, limits: &Limits) -> Result<ParsedCall> {
    let text = request.arguments.as_deref().map(RawValue::get);
    let arguments = Arguments::parse(text, limits).map_err(|error| match error {
        JsonError::TooLarge { .. } => Error::too_large("arguments", error),
        _ => Error::invalid("arguments", error),
    })?;
    let call = Call { id: request.tool_call_id, tool: request.tool, arguments, site: request.site };
    if call.site_text().is_some_and(|text| text.len() > SITE_BYTES_MAX) {
        return Err(Error::too_large("site", format!("past the limit of {SITE_BYTES_MAX} bytes")));
    }
    if request.explanation.as_ref().is_some_and(|text| text.len() > EXPLANATION_BYTES_MAX) {
        return Err(Error::too_large(
            "explanation",
            format!("past the limit of {EXPLANATION_BYTES_MAX} bytes"),
        ));
    }
    let evidence = Box::new(Evidence::of(&call, request.explanation)?);
    let conversation =
        request.conversation.map(|text| Conversation::parse(&text, limits).map(Arc::new));
    let requested_turn = RequestedTurn { thread: request.thread, turn: request.turn };
    Ok(ParsedCall {
        call: Arc::new(call),
        evidence,
        requested_turn,
        conversation: conversation.transpose()?,
        hand_over: request.hand_over,
        lacks_reader: request.lacks_reader,
    })
}
