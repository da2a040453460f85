//! An audit archive that a test can alter.

use lockgate_ledger::{
    ArchiveWriter, Checkpoint, LogKey, VerifierKey,
    verify::{Demands, Failure, Verified, verify},
};
use lockgate_runtime::{
    audit::{Replay, Replayed},
    identity::Caller,
};
use lockgate_server::App;
use serde_json::{Value, json};

#[derive(Clone, PartialEq)]
pub struct Archive {
    /// Each line's kind and payload.
    pub lines: Vec<(String, String)>,
    pub key: VerifierKey,
}

impl Archive {
    pub async fn export(gate: &App, caller: &Caller, query: Value) -> Self {
        let (mut export, mut bytes) = (
            gate.runtime
                .exports
                .export(caller, serde_json::from_value(query).unwrap())
                .await
                .unwrap(),
            Vec::new(),
        );
        while let Some(chunk) = export.next().await {
            bytes.extend(chunk.unwrap());
        }
        Self::read(&bytes, gate.runtime.log.log_keys(caller).await.unwrap().key.parse().unwrap())
    }

    fn read(bytes: &[u8], key: VerifierKey) -> Self {
        let split = |line: &str| {
            line[2..line.len() - 1]
                .split_once("\":")
                .map(|(kind, payload)| (kind.into(), payload.into()))
                .unwrap()
        };
        Self { lines: str::from_utf8(bytes).unwrap().lines().map(split).collect(), key }
    }

    pub fn text(&self) -> String {
        self.lines.iter().map(|(kind, payload)| format!("{{\"{kind}\":{payload}}}\n")).collect()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::open(&serde_json::from_str::<String>(&self.lines[1].1).unwrap(), None).unwrap()
    }

    /// The same root and lines under another key, which the verifier is then given: as if whoever
    /// holds the real key had altered the archive, but could not alter a checkpoint held elsewhere.
    pub fn signed_anew(&self) -> Self {
        let (checkpoint, mut writer) = (self.checkpoint(), ArchiveWriter::default());
        let key = LogKey::new(&checkpoint.origin, [9; 32]).unwrap();
        for (kind, payload) in self.lines.iter().filter(|(kind, _)| kind != "seal") {
            match kind.as_str() {
                "checkpoint" => writer.line(
                    kind,
                    json!(key.checkpoint(checkpoint.size, checkpoint.root).unwrap()).to_string(),
                ),
                _ => writer.line(kind, payload),
            }
        }
        Self::read(&writer.seal(&key).unwrap(), key.verifier().clone())
    }

    pub fn verify(&self) -> Result<Verified, Failure> {
        self.verify_with(|_| {})
    }

    pub fn verify_with(&self, adjust: impl FnOnce(&mut Demands)) -> Result<Verified, Failure> {
        let mut demands = Demands::default();
        demands.keys = Some(vec![self.key.clone()]);
        adjust(&mut demands);
        verify(self.text().as_bytes(), &demands, &mut ())
    }

    pub fn replay(&self) -> Replayed {
        let cache_dir = Some(super::compile_cache());
        let engine = lockgate_engine::Engine::new(&lockgate_engine::EngineOptions {
            cache_dir,
            ..Default::default()
        });
        let mut replay = Replay::new(engine.unwrap().into());
        verify(self.text().as_bytes(), &Demands::default(), &mut replay).unwrap();
        replay.finish()
    }

    /// The places of the lines of one kind.
    pub fn all(&self, kind: &str) -> Vec<usize> {
        (0..self.lines.len()).filter(|at| self.lines[*at].0 == kind).collect()
    }
}
