//! A name points to a digest, has one writer, and moves only by compare-and-swap.

use std::fmt;

use lockgate_engine::Urgency;
use lockgate_gate::{BundleRef, Digest, Name};
use lockgate_store::{BundleRecord, MoveRecord};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{shadow, usable};
use crate::{Caller, Error, Lockgate, Object, Package, Result, Settings};

const MOVES_LOOKED_AT: u64 = 10_000;

/// What the audit log shows of each move.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pointer {
    pub digest: Digest,
    pub moves: u64,
    pub kind: MoveKind,
    pub writer: Writer,
    /// The source that last wrote it, even if the API has taken over since.
    pub watched: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Writer {
    Api,
    /// A server that watches a directory, or follows a tag.
    Watcher {
        host: String,
        source: String,
    },
    /// Released: the next to write it becomes its writer.
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MoveKind {
    Activate,
    Rollback,
    Watch,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Move {
    /// From 1, for each name.
    pub number: u64,
    pub kind: MoveKind,
    pub digest: Digest,
    pub by: Name,
    pub at_ms: u64,
    /// The move that a rollback from here returns to.
    pub back_to: Option<u64>,
}

/// Where the caller believes that the name points: a digest, or `none`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Expected(pub Option<Digest>);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Activation {
    pub digest: Digest,
    /// Without it, the name must not have been moved by anyone else since this digest was pushed,
    /// nor rolled back from it.
    pub expect: Option<Expected>,
    /// Takes the name from a watcher.
    #[serde(default)]
    pub take_over: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Moved {
    pub name: Name,
    pub digest: Digest,
    pub previous: Option<Digest>,
    pub previous_writer: Option<Writer>,
    /// The policies that the move removed or renamed, so that any totals which they kept stop counting.
    #[serde(default)]
    pub counters_dropped: Vec<Name>,
}

/// A change to a name, and the state that it was decided on.
pub(super) struct Swap<'a> {
    pub tenant: &'a Name,
    pub by: &'a Name,
    pub seen: Option<Pointer>,
    pub to: BundleRef,
    pub kind: MoveKind,
    pub writer: Writer,
    pub back_to: Option<u64>,
}

impl Object for Pointer {
    const KIND: &str = "bundle";
}

impl Activation {
    pub fn new(digest: Digest) -> Self {
        Self { digest, expect: None, take_over: false }
    }
}

impl Lockgate {
    /// Pushes a bundle and activates it, wherever its name pointed. For a program that is the only
    /// publisher. No existing run changes.
    pub async fn publish(&self, caller: &Caller, package: impl Into<Package>) -> Result<BundleRef> {
        let to = self.push(caller, package).await?;
        let seen = self.object::<Pointer>(&caller.tenant, &to.name).await?;
        self.swap(Swap::by_api(caller, seen, to.clone(), MoveKind::Activate)?).await?;
        Ok(to)
    }

    /// Once this returns, every replica gives the digest to new runs.
    pub async fn activate(
        &self,
        caller: &Caller,
        name: &Name,
        wanted: Activation,
    ) -> Result<Moved> {
        let (by, tenant) = (caller.may_publish(name)?, &caller.tenant);
        let record = self.version_of(tenant, name, wanted.digest).await?;
        let seen = self.object::<Pointer>(tenant, name).await?;
        check_expected(name, wanted.expect, seen.as_ref())?;
        if let Some(pointer) = &seen {
            if matches!(pointer.writer, Writer::Watcher { .. }) && !wanted.take_over {
                return Err(Error::Conflict(format!(
                    "`{name}` is written by {}: change it there, or take it over (--take-over)",
                    pointer.writer
                )));
            }
            if wanted.expect.is_none() && pointer.digest != wanted.digest {
                self.refuse_unawares(tenant, by, &record).await?;
            }
        }
        self.check_again(tenant, &record, Urgency::Background).await?;
        self.swap(Swap::by_api(caller, seen, record.bundle, MoveKind::Activate)?).await
    }

    /// Returns to the digest before this one, and each time further back, past any that a new run
    /// could not be given. The API becomes the name's writer, so that no watcher undoes it.
    pub async fn roll_back(
        &self,
        caller: &Caller,
        name: &Name,
        expect: Option<Expected>,
    ) -> Result<Moved> {
        let tenant = &caller.tenant;
        caller.may_publish(name)?;
        let seen = self.object::<Pointer>(tenant, name).await?.ok_or(Error::NotFound("bundle"))?;
        check_expected(name, expect, Some(&seen))?;
        let settings = self.settings_of(tenant).await?;
        let mut back_to = self.move_numbered(tenant, name, seen.moves).await?.back_to;
        while let Some(number) = back_to {
            let earlier = self.move_numbered(tenant, name, number).await?;
            back_to = earlier.back_to;
            let record = self.version(tenant, earlier.digest).await?;
            if earlier.digest != seen.digest && usable(&record, &settings).is_ok() {
                // In the turns of existing runs, so that nobody's push holds it up.
                match self.check_again(tenant, &record, Urgency::Now).await {
                    Err(Error::Invalid(_)) => continue,
                    checked => checked?,
                }
                let swap = Swap::by_api(caller, Some(seen), record.bundle, MoveKind::Rollback)?;
                return self.swap(Swap { back_to, ..swap }).await;
            }
        }
        Err(Error::Conflict(format!("`{name}` has no earlier version that can be used")))
    }

    /// Lets a watcher write the name again. It will move it to whatever its files now hold.
    pub async fn release_name(&self, caller: &Caller, name: &Name) -> Result<Moved> {
        let mut edit = self.edit_as(&caller.tenant, caller.may_publish(name)?).await?;
        let seen = edit.get::<Pointer>(name).await?.ok_or(Error::NotFound("bundle"))?;
        edit.put(name, Pointer { writer: Writer::Nobody, ..seen.clone() }, None).await?;
        Ok(Moved::new(BundleRef { name: name.clone(), digest: seen.digest }, Some(seen)))
    }

    /// The bundle must have been checked here. This has the other replicas compile it, and then
    /// commits if nothing that the move rests on has changed.
    pub(super) async fn swap(&self, swap: Swap<'_>) -> Result<Moved> {
        let Swap { tenant, by, seen, to, kind, writer, back_to } = swap;
        let unmoved = seen.clone().filter(|seen| seen.digest == to.digest);
        if unmoved.is_none() {
            self.warm_replicas(tenant, &to).await?;
        }
        let counters_dropped = match &seen {
            Some(seen) => {
                let old = self.stored_manifest(tenant, seen.digest).await?;
                old.counters_dropped_by(&self.stored_manifest(tenant, to.digest).await?)
            }
            None => Vec::new(),
        };
        let mut edit = self.edit_as(tenant, by).await?;
        let now = edit.get::<Pointer>(&to.name).await?;
        if now != seen {
            let digest = Expected(now.map(|now| now.digest));
            return Err(Error::Conflict(format!(
                "`{}` was changed meanwhile, and points to {digest}",
                to.name
            )));
        }
        let settings = edit.get::<Settings>(tenant).await?;
        let (record, settings) =
            edit.tx.bundle(to.digest).await?.zip(settings).ok_or(Error::NotFound("bundle"))?;
        usable(&record, &settings)?;

        let watched = match &writer {
            Writer::Watcher { source, .. } => Some(source.clone()),
            _ => seen.as_ref().and_then(|seen| seen.watched.clone()),
        };
        let pointer = match unmoved {
            Some(same) => Pointer { writer, watched, ..same },
            None => {
                let (number, digest, at_ms) =
                    (seen.as_ref().map_or(0, |seen| seen.moves) + 1, to.digest, edit.now_ms);
                let body = Move { number, kind, digest, by: by.clone(), at_ms, back_to };
                let body = serde_json::to_string(&body).map_err(Error::damaged)?;
                edit.tx.add_move(&to.name, MoveRecord { number, digest, at_ms, body }).await?;
                shadow::stop_if_of(&mut edit, &to).await?;
                Pointer { digest, moves: number, kind, writer, watched }
            }
        };
        edit.put(&to.name, pointer, None).await?;
        for policy in &counters_dropped {
            tracing::warn!(
                %tenant, bundle = %to.name, %policy,
                "the policy is gone, so any counters that it kept stop counting; if it was renamed, \
                 give it `counters = \"{policy}\"` in bundle.toml"
            );
        }
        Ok(Moved { counters_dropped, ..Moved::new(to, seen) })
    }

    /// For an activation that expects nothing: it may not undo what its caller cannot have meant to.
    async fn refuse_unawares(&self, tenant: &Name, by: &Name, record: &BundleRecord) -> Result<()> {
        let BundleRef { name, digest } = &record.bundle;
        let bodies = self.0.store.moves(tenant, name, u64::MAX, MOVES_LOOKED_AT).await?;
        let moves = bodies
            .iter()
            .map(|body| serde_json::from_str(body))
            .collect::<Result<Vec<Move>, _>>()
            .map_err(Error::damaged)?;
        let mut since_the_push = moves.iter().take_while(|each| each.number > record.pushed_over);
        let left_it = moves.windows(2).find(|pair| pair[1].digest == *digest).map(|pair| &pair[0]);
        let why = match (since_the_push.find(|each| each.by != *by), left_it) {
            (Some(other), _) => {
                format!("since this bundle was pushed, `{}` moved `{name}`", other.by)
            }
            (_, Some(back)) if back.kind == MoveKind::Rollback => {
                format!("`{}` rolled `{name}` back from this bundle", back.by)
            }
            _ => return Ok(()),
        };
        let now = Expected(moves.first().map(|last| last.digest));
        Err(Error::Conflict(format!("{why}; to go ahead, expect where it points (--expect {now})")))
    }

    async fn move_numbered(&self, tenant: &Name, name: &Name, number: u64) -> Result<Move> {
        let body = self.0.store.moves(tenant, name, number + 1, 1).await?.pop();
        serde_json::from_str(&body.unwrap_or_default()).map_err(Error::damaged)
    }
}

fn check_expected(name: &Name, expected: Option<Expected>, seen: Option<&Pointer>) -> Result<()> {
    let found = Expected(seen.map(|pointer| pointer.digest));
    match expected.filter(|expected| *expected != found) {
        Some(expected) => {
            Err(Error::Conflict(format!("`{name}` points to {found}, and not to {expected}")))
        }
        None => Ok(()),
    }
}

impl<'a> Swap<'a> {
    fn by_api(
        caller: &'a Caller,
        seen: Option<Pointer>,
        to: BundleRef,
        kind: MoveKind,
    ) -> Result<Self> {
        let (by, back_to) = (caller.may_publish(&to.name)?, seen.as_ref().map(|seen| seen.moves));
        Ok(Self { tenant: &caller.tenant, by, seen, to, kind, writer: Writer::Api, back_to })
    }
}

impl Moved {
    fn new(BundleRef { name, digest }: BundleRef, seen: Option<Pointer>) -> Self {
        let (previous, previous_writer) = seen.map(|seen| (seen.digest, seen.writer)).unzip();
        Self { name, digest, previous, previous_writer, counters_dropped: Vec::new() }
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api => f.write_str("the API"),
            Self::Watcher { host, source } => write!(f, "the watcher of {source} on {host}"),
            Self::Nobody => f.write_str("whoever comes next"),
        }
    }
}

impl fmt::Display for MoveKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(digest) => digest.fmt(f),
            None => f.write_str("none"),
        }
    }
}

impl TryFrom<String> for Expected {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        let digest = (text != "none").then(|| text.parse()).transpose();
        digest.map(Self).map_err(|_| "expected `none`, or `sha256:` and 64 hex digits")
    }
}

impl From<Expected> for String {
    fn from(expected: Expected) -> Self {
        expected.to_string()
    }
}
