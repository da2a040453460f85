//! A name points to a digest, has one writer, and moves only by compare-and-swap.

use lockgate_api::{Activation, Error, Expected, Move, MoveKind, Moved, Result, Settings, Writer};
use lockgate_engine::{Package, Urgency};
use lockgate_gate::{BundleRef, Digest, Name};
use lockgate_store::{BundleRecord, MoveRecord};
use serde::{Deserialize, Serialize};

use super::{
    push::{Bundles, usable},
    shadow::stop_if_of,
};
use crate::{identity::Caller, objects::Object};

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

impl Bundles {
    /// Pushes a bundle and activates it, wherever its name pointed. For a program that is the only
    /// publisher. No existing run changes.
    pub async fn publish(&self, caller: &Caller, package: impl Into<Package>) -> Result<BundleRef> {
        let to = self.push(caller, package).await?;
        let seen = self.objects.object::<Pointer>(&caller.tenant, &to.name).await?;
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
        let seen = self.objects.object::<Pointer>(tenant, name).await?;
        check_expected(name, wanted.expect, seen.as_ref())?;
        if let Some(pointer) = &seen {
            if matches!(pointer.writer, Writer::Watcher { .. }) && !wanted.take_over {
                return Err(Error::Conflict(
                    format!(
                        "`{name}` is written by {}: change it there, or take it over (--take-over)",
                        pointer.writer
                    )
                    .into(),
                ));
            }
            if wanted.expect.is_none() && pointer.digest != wanted.digest {
                self.refuse_stale_activation(tenant, by, &record).await?;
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
        let seen =
            self.objects.object::<Pointer>(tenant, name).await?.ok_or(Error::NotFound("bundle"))?;
        check_expected(name, expect, Some(&seen))?;
        let settings = self.objects.settings_of(tenant).await?;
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
        Err(Error::Conflict(format!("`{name}` has no earlier version that can be used").into()))
    }

    /// Lets a watcher write the name again. It will move it to whatever its files now hold.
    pub async fn release_name(&self, caller: &Caller, name: &Name) -> Result<Moved> {
        let mut edit = self.objects.edit(&caller.tenant, caller.may_publish(name)?).await?;
        let seen = edit.get::<Pointer>(name).await?.ok_or(Error::NotFound("bundle"))?;
        edit.put(name, Pointer { writer: Writer::Nobody, ..seen.clone() }, None).await?;
        Ok(moved(BundleRef { name: name.clone(), digest: seen.digest }, Some(seen)))
    }

    /// The bundle must have been checked here. This has the other replicas compile it, and then
    /// commits if nothing that the move rests on has changed.
    pub(super) async fn swap(&self, swap: Swap<'_>) -> Result<Moved> {
        let Swap { tenant, by, seen, to, kind, writer, back_to } = swap;
        let unmoved = seen.clone().filter(|seen| seen.digest == to.digest);
        if unmoved.is_none() {
            self.replicas.warm_replicas(tenant, &to).await?;
        }
        let counters_dropped = match &seen {
            Some(seen) => {
                let old = self.catalog.stored_manifest(tenant, seen.digest).await?;
                old.counters_dropped_by(&self.catalog.stored_manifest(tenant, to.digest).await?)
            }
            None => Vec::new(),
        };
        let mut edit = self.objects.edit(tenant, by).await?;
        let now = edit.get::<Pointer>(&to.name).await?;
        if now != seen {
            let digest = Expected(now.map(|now| now.digest));
            return Err(Error::Conflict(
                format!("`{}` was changed meanwhile, and points to {digest}", to.name).into(),
            ));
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
                stop_if_of(&mut edit, &to).await?;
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
        Ok(Moved { counters_dropped, ..moved(to, seen) })
    }

    /// For an activation that expects nothing: it may not undo what its caller cannot have meant to.
    async fn refuse_stale_activation(
        &self,
        tenant: &Name,
        by: &Name,
        record: &BundleRecord,
    ) -> Result<()> {
        let BundleRef { name, digest } = &record.bundle;
        let bodies = self.store.moves(tenant, name, u64::MAX, MOVES_LOOKED_AT).await?;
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
        Err(Error::Conflict(
            format!("{why}; to go ahead, expect where it points (--expect {now})").into(),
        ))
    }

    async fn move_numbered(&self, tenant: &Name, name: &Name, number: u64) -> Result<Move> {
        let body = self.store.moves(tenant, name, number + 1, 1).await?.pop();
        serde_json::from_str(&body.unwrap_or_default()).map_err(Error::damaged)
    }
}

fn check_expected(name: &Name, expected: Option<Expected>, seen: Option<&Pointer>) -> Result<()> {
    let found = Expected(seen.map(|pointer| pointer.digest));
    match expected.filter(|expected| *expected != found) {
        Some(expected) => Err(Error::Conflict(
            format!("`{name}` points to {found}, and not to {expected}").into(),
        )),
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

fn moved(BundleRef { name, digest }: BundleRef, seen: Option<Pointer>) -> Moved {
    let (previous, previous_writer) = seen.map(|seen| (seen.digest, seen.writer)).unzip();
    Moved { name, digest, previous, previous_writer, counters_dropped: Vec::new() }
}
