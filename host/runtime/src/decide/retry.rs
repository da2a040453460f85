//! Tells a retry from a different call that reuses its id.

use lockgate_api::{ConflictKind, Error, Result};
use lockgate_gate::{CallId, Digest};
use lockgate_store::{CallRecord, JudgmentRecord};

use super::{conversation::Conversation, request::ParsedCall};
use crate::{calls::ContentKey, runs::RequestedTurn, secrets::Keys};

/// Keyed hashes of a request's call and conversation.
#[derive(Clone, Copy)]
pub struct Fingerprints {
    pub call: Digest,
    pub conversation: Option<Digest>,
}

impl Fingerprints {
    pub fn of(keys: &Keys, key: &ContentKey, conversation: Option<&Conversation>) -> Self {
        let call = Digest::from_bytes(key.fingerprint());
        let keyed = |given: &Conversation| {
            Digest::from_bytes(keys.hash(&[
                b"conversation",
                call.as_bytes(),
                given.digest.as_bytes(),
            ]))
        };
        Self { call, conversation: conversation.map(keyed) }
    }

    /// Fails unless this request is a retry of the call that `known` is about. Once the judge has
    /// ruled, a retry may omit the conversation.
    pub fn check(self, requested_turn: &RequestedTurn, known: &JudgmentRecord) -> Result<()> {
        let (claim, id) = (&known.claim, &known.call_id);
        let is_left_out = self.conversation.is_none() && known.receipt.is_some();
        if claim.call != self.call {
            Err(id_in_use(id))
        } else if !requested_turn.agrees_with(&claim.owner) {
            Err(of_another_turn(id))
        } else if claim.conversation != self.conversation && !is_left_out {
            Err(Error::conflict(
                ConflictKind::IdInUse,
                format!("tool_call_id `{id}` already names a call with another conversation"),
            ))
        } else {
            Ok(())
        }
    }
}

/// The stored call that has this request's id, unless the request cannot be its retry.
pub fn as_retried(request: &ParsedCall, known: CallRecord) -> Result<CallRecord> {
    let id = &request.call.id;
    if known.is_erased() {
        return Err(Error::conflict(
            ConflictKind::IdInUse,
            format!("tool_call_id `{id}` already names a call, whose evidence has expired"),
        ));
    }
    if !request.requested_turn.agrees_with(&known.decision.turn) {
        return Err(of_another_turn(id));
    }
    Ok(known)
}

/// The error for a call whose id already names a different call.
pub fn id_in_use(id: &CallId) -> Error {
    Error::conflict(
        ConflictKind::IdInUse,
        format!("tool_call_id `{id}` already names a call with another tool or other arguments"),
    )
}

fn of_another_turn(id: &CallId) -> Error {
    Error::conflict(
        ConflictKind::IdInUse,
        format!("tool_call_id `{id}` already names a call of another thread or turn"),
    )
}

#[cfg(test)]
mod tests {
    use lockgate_gate::TurnRef;
    use lockgate_store::Claim;

    use super::*;
    use crate::test_run::name;

    #[test]
    fn a_retry_of_a_waiting_call_must_bring_the_same_call_turn_and_conversation() {
        let owner = TurnRef { thread: name("main"), turn: 3 };
        let claim = Claim {
            owner,
            call: Digest::of("call"),
            conversation: Some(Digest::of("talk")),
            as_of: 0,
        };
        let known = JudgmentRecord {
            call_id: "c".parse().unwrap(),
            created_at_ms: 0,
            claim,
            receipt: None,
        };
        for (call, conversation, thread, turn, is_retry) in [
            ("call", Some("talk"), None, None, true),
            ("call", Some("talk"), Some("main"), Some(3), true),
            ("other", Some("talk"), None, None, false),
            ("call", Some("other"), None, None, false),
            ("call", None, None, None, false),
            ("call", Some("talk"), Some("child"), None, false),
            ("call", Some("talk"), None, Some(4), false),
        ] {
            let given =
                Fingerprints { call: Digest::of(call), conversation: conversation.map(Digest::of) };
            let checked = given.check(&RequestedTurn { thread: thread.map(name), turn }, &known);
            assert_eq!(checked.is_ok(), is_retry, "{call} {conversation:?} {thread:?} {turn:?}");
        }
    }
}
