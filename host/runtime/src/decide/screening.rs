//! What is written of a screened result: its event, its evidence, its entry in the run's history, and
//! what gives a retry the same answer.

use std::{collections::BTreeMap, sync::Arc};

use lockgate_api::{ConflictKind, Error, Result, ResultRecord};
use lockgate_engine::ENGINE_VERSION;
use lockgate_gate::{Answer, CallId, Digest, Evaluation, Verdict};
use lockgate_history::Entry;
use lockgate_ledger::{Redacted, ResultDigests, Salt};
use lockgate_results::{Returned, Screened};
use lockgate_store::RunTx;
use serde_json::value::{RawValue, to_raw_value};

use super::{case::Case, inputs::Assumptions};
use crate::{
    calls::evidence_context,
    runs::{Histories, LiveRun, SealedEntry},
    secrets::{Key, Keys},
};

/// What stays the same from one attempt at screening a result to the next.
pub struct Screening {
    pub keys: Arc<Keys>,
    pub histories: Arc<Histories>,
    pub run: Arc<LiveRun>,
    pub id: CallId,
    pub result: Arc<Returned>,
    pub is_vouched: bool,
    /// If not, the result is wanted only for the run's history.
    pub must_be_seen: bool,
    /// The call's evidence so far.
    pub sealed_evidence: Option<Vec<u8>>,
}

pub struct ScreeningProposal {
    id: CallId,
    event: Redacted,
    /// Opens an earlier screening's answers, if that was of the same result.
    key: Key,
    sealed_answers: Vec<u8>,
    sealed_evidence: Option<Vec<u8>>,
    history: Option<SealedEntry>,
}

pub enum Recorded {
    Now,
    /// Something that the policies read has changed.
    Stale,
    /// The call has a result already, and these are its answers, as JSON.
    Before(Vec<u8>),
}

impl Screening {
    /// Does all the searching, sealing and digesting, so that none of it happens under the run's lock.
    pub fn propose(
        &self,
        case: &Case,
        evaluation: Evaluation,
    ) -> Result<(Screened, ScreeningProposal)> {
        let Self { id, result, is_vouched, .. } = self;
        let screened = Screened::or_unread(result, &evaluation.answers, self.must_be_seen);
        let record = ResultRecord {
            text: (!result.is_too_large()).then(|| result.text().into()),
            failed: result.failed(),
            is_vouched: *is_vouched,
            now_ms: case.now_ms,
            observed: case.observed.clone(),
            answers: evaluation.answers,
            facts: evaluation
                .facts
                .map(RawValue::from_string)
                .transpose()
                .map_err(Error::damaged)?,
            verdict: screened.verdict,
            reason: screened.reason.clone(),
            codes: screened.codes.clone(),
        };
        let (salt, inputs, sealed_evidence) = match &self.sealed_evidence {
            Some(sealed) => {
                let (salt, digest, extended) = self.extend_evidence(sealed, &record)?;
                (salt, Some(digest), Some(extended))
            }
            None => (Salt::from_random(rand::random()), None, None),
        };
        let digest = Digest::of(result.text());
        let digests =
            ResultDigests { salt, result: digest, shown: screened.redacted_digest(), inputs };
        let event = Redacted::tool_screened(
            id,
            (screened.verdict, &screened.codes),
            &record.answers,
            digests,
            ENGINE_VERSION,
        );
        let history = case.history.as_ref().map(|_| {
            let shown = screened.shown.as_deref().filter(|_| !result.is_too_large());
            self.histories.seal(&self.run, &Entry::result(id, shown, result.failed(), *is_vouched))
        });
        let answers: Vec<_> = record.answers.into_iter().map(without_reads).collect();
        let answers = serde_json::to_vec(&answers).map_err(Error::damaged)?;
        let key = self.key(digest);
        let proposal = ScreeningProposal {
            id: id.clone(),
            event: event.reported(result.failed(), *is_vouched),
            sealed_answers: key.seal(b"", &answers)?,
            key,
            sealed_evidence,
            history: history.transpose()?,
        };
        Ok((screened, proposal))
    }

    /// Answers a retry as the first attempt was answered, whatever has changed since.
    pub fn repeat(&self, answers: &[u8]) -> Result<Screened> {
        let answers: Vec<Answer> = serde_json::from_slice(answers).map_err(Error::damaged)?;
        Ok(Screened::or_unread(&self.result, &answers, self.must_be_seen))
    }

    /// Only the same result gives the same key, so this works when no evidence is kept too.
    fn key(&self, result: Digest) -> Key {
        let (context, failed) = (self.context(), [u8::from(self.result.failed())]);
        Key::from_bytes(self.keys.hash(&[b"result", &context, result.as_bytes(), &failed]))
    }

    /// Returns the evidence's salt, the record's digest, and the sealed evidence with the record in it.
    /// The other members stay as they were written, since the ledger has their digests.
    fn extend_evidence(
        &self,
        sealed: &[u8],
        record: &ResultRecord,
    ) -> Result<(Salt, Digest, Vec<u8>)> {
        let unreadable = || Error::damaged("a call's evidence cannot be read");
        let (plain, record) = (
            self.keys.unseal(&self.context(), sealed)?,
            to_raw_value(record).map_err(Error::damaged)?,
        );
        let mut members: BTreeMap<&str, &RawValue> =
            serde_json::from_slice(&plain).map_err(|_| unreadable())?;
        let salt = members.get("salt").and_then(|salt| serde_json::from_str(salt.get()).ok());
        let salt: Salt = salt.ok_or_else(unreadable)?;
        members.insert("result", &record);
        let extended = serde_json::to_vec(&members).map_err(Error::damaged)?;
        Ok((salt, salt.digest(record.get()), self.keys.seal(&self.context(), &extended)?))
    }

    fn context(&self) -> Vec<u8> {
        evidence_context(&self.run.frozen.id, &self.id)
    }
}

impl ScreeningProposal {
    pub fn commit(
        self,
        tx: &mut RunTx<'_>,
        assumptions: &Assumptions,
        now_ms: u64,
    ) -> Result<Recorded> {
        // An ended run's data may be being erased, so nothing may be added to it.
        if tx.state().ended {
            return Err(Error::RunEnded);
        }
        let call =
            tx.call(&self.id).filter(|call| !call.is_erased()).ok_or(Error::NotFound("call"))?;
        if call.decision.verdict != Verdict::Allow {
            return Err(Error::conflict(
                ConflictKind::NotAllowed,
                "this call has not been allowed",
            ));
        }
        if let Some(sealed) = &call.sealed_screening {
            if let Ok(answers) = self.key.unseal(b"", sealed) {
                return Ok(Recorded::Before(answers));
            }
            // Nothing opens this, so the call takes no more retries. Otherwise whoever saw the
            // redacted result could find what was hidden by trying each value.
            let seq = call.decision.seq;
            tx.put_screening(&self.id, vec![0], None, seq);
            return Err(Error::conflict(
                ConflictKind::IdInUse,
                "this call has another result already",
            ));
        }
        if !assumptions.hold(tx) {
            return Ok(Recorded::Stale);
        }
        let seq = tx.append(now_ms, self.event);
        tx.put_screening(&self.id, self.sealed_answers, self.sealed_evidence, seq);
        self.history.into_iter().for_each(|entry| entry.write(tx, seq, now_ms));
        Ok(Recorded::Now)
    }
}

/// A retry needs only each policy's verdict and redactions.
fn without_reads(mut answer: Answer) -> Answer {
    (answer.row_reads, answer.history_reads) = (Vec::new(), Vec::new());
    answer
}
