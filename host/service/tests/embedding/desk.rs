//! A refund desk, which each test opens for itself.

use std::{fmt::Debug, fs, path::Path};

use lockgate_service::{
    Bundle, CallRequest, Caller, Config, ConflictKind, Decision, Error, Lockgate, NewMember,
    NewRun, NewToken, Result, Role, RunId,
};

pub const TOOLS: &str = r#"[{
    "name": "refund",
    "inputSchema": {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
}]"#;

/// The amounts that the rules allow, leave to the judge, put to one person or to two, and deny.
pub const ROUTINE: u64 = 10;
pub const FOR_THE_JUDGE: u64 = 60;
pub const FOR_ONE_PERSON: u64 = 200;
pub const FOR_TWO_PEOPLE: u64 = 600;
pub const TOO_MUCH: u64 = 2000;

const MANIFEST: &str = r#"
name = "desk"

[[policy]]
name = "rules"
module = "builtin:rules"
settings = "rules.yaml"
"#;

const RULES: &str = "
default: allow
rules:
  - {name: too_much, verdict: deny, tool: refund, arguments: {amount: {above: 1000}}}
  - {name: two, verdict: ask, approvers: 2, tool: refund, arguments: {amount: {above: 500}}}
  - {name: one, verdict: ask, tool: refund, arguments: {amount: {above: 100}}}
  - {name: judged, verdict: ask, reviewer: auto, tool: refund, arguments: {amount: {above: 50}}}
";

pub struct Desk {
    pub gate: Lockgate,
    pub admin: Caller,
}

impl Desk {
    pub async fn in_memory() -> Self {
        Self::publish(Config::in_memory()).await
    }

    /// Opens a gate, and publishes the rules.
    pub async fn publish(config: Config) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("bundle.toml"), MANIFEST).unwrap();
        fs::write(dir.path().join("rules.yaml"), RULES).unwrap();
        let bundle = Bundle::read_dir(dir.path(), &config.limits.guest).unwrap();
        let desk = Self::open(config).await.unwrap();
        desk.gate.publish(&desk.admin, bundle).await.unwrap();
        desk
    }

    pub async fn open(mut config: Config) -> Result<Self> {
        // With a shared cache, the rules' module is not compiled again for each test.
        config.cache_dir = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("embedding"));
        Ok(Self { gate: Lockgate::open(config).await?, admin: Caller::admin() })
    }

    pub async fn run(&self) -> RunId {
        self.gate.create_run(&self.admin, new_run()).await.unwrap().id
    }

    pub async fn refund(&self, run: &RunId, id: &str, amount: u64) -> Result<Decision> {
        self.gate.decide(&self.admin, run, refund(id, amount)).await
    }

    /// Adds a member, and signs in with a token of theirs.
    pub async fn member(&self, name: &str, role: Role) -> Caller {
        let mut new = NewMember::default();
        new.roles.insert(role);
        let member = self.gate.put_member(&self.admin, &name.parse().unwrap(), new).await.unwrap();
        let created = self.gate.create_token(&self.admin, NewToken::new(member.name)).await;
        self.gate.authenticate(&created.unwrap().token).await.unwrap()
    }
}

pub fn new_run() -> NewRun {
    NewRun::new("desk", TOOLS).unwrap()
}

pub fn refund(id: &str, amount: u64) -> CallRequest {
    CallRequest::new(id, "refund", &format!(r#"{{"amount": {amount}}}"#)).unwrap()
}

#[track_caller]
pub fn conflict_of(result: Result<impl Debug>) -> ConflictKind {
    match result {
        Err(Error::Conflict(conflict)) => conflict.kind(),
        other => panic!("expected a conflict, and got {other:?}"),
    }
}
