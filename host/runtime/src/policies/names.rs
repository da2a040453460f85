//! Moves bundle names. A name points to a digest, has one writer, and moves by compare-and-swap.

use lockgate_api::{Activation, Error, Expected, Move, MoveKind, Moved, Result, Settings, Writer};
use lockgate_engine::{Package, Urgency};
use lockgate_gate::{BundleRef, Digest, Name};
use lockgate_store::{BundleRecord, MoveRecord};
use serde::{Deserialize, Serialize};

use super::{bundles::Bundles, shadow::stop_shadow_of, usable::usable};
use crate::{identity::Caller, objects::Object};

const MOVES_SEARCHED_MAX: u64 = 10_000;

/// Where a name points. It is stored as an object, so the audit log shows each change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pointer {
    pub digest: Digest,
    pub moves: u64,
    pub kind: MoveKind,
    pub writer: Writer,
    /// The watched source that last wrote the name, even if the API has taken over since.
    pub watched: Option<String>,
}

/// A change to a name, which succeeds only if its pointer still equals `seen`.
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

    /// Points a name to a pushed bundle. Once this returns, every replica gives it to new runs.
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

    /// Moves the name to its previous usable version. Each further rollback goes further back.
    /// The API becomes the name's writer, so that no watcher undoes it.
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
                // A rollback is urgent, so it must not queue behind anyone's push.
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

    /// Has the other replicas compile the bundle, and then moves the name unless it has changed.
    /// The caller must have checked the bundle on this server.
    pub(super) async fn swap(&self, swap: Swap<'_>) -> Result<Moved> {
        let Swap { tenant, by, seen, to, kind, writer, back_to } = swap;
        self.require_tables(tenant, &to).await?;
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
                stop_shadow_of(&mut edit, &to).await?;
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

    /// Refuses an activation without `expect` that would undo a rollback or another's move.
    async fn refuse_stale_activation(
        &self,
        tenant: &Name,
        by: &Name,
        record: &BundleRecord,
    ) -> Result<()> {
        let BundleRef { name, digest } = &record.bundle;
        let bodies = self.store.moves(tenant, name, u64::MAX, MOVES_SEARCHED_MAX).await?;
        let moves = bodies
            .iter()
            .map(|body| serde_json::from_str(body))
            .collect::<Result<Vec<Move>, _>>()
            .map_err(Error::damaged)?;
        let mut since_the_push = moves.iter().take_while(|each| each.number > record.pushed_over);
        let move_away =
            moves.windows(2).find(|pair| pair[1].digest == *digest).map(|pair| &pair[0]);
        let why = match (since_the_push.find(|each| each.by != *by), move_away) {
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
        let body = body.ok_or_else(|| Error::damaged("a bundle's move is missing"))?;
        serde_json::from_str(&body).map_err(Error::damaged)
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

fn check_expected(name: &Name, expected: Option<Expected>, seen: Option<&Pointer>) -> Result<()> {
    let found = Expected(seen.map(|pointer| pointer.digest));
    match expected.filter(|expected| *expected != found) {
        Some(expected) => Err(Error::Conflict(
            format!("`{name}` points to {found}, and not to {expected}").into(),
        )),
        None => Ok(()),
    }
}

fn moved(BundleRef { name, digest }: BundleRef, seen: Option<Pointer>) -> Moved {
    let (previous, previous_writer) = seen.map(|seen| (seen.digest, seen.writer)).unzip();
    Moved { name, digest, previous, previous_writer, counters_dropped: Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expectation_must_match_where_the_name_points() {
        let [digest, other] = ["active", "other"].map(Digest::of);
        let pointer = Pointer {
            digest,
            moves: 1,
            kind: MoveKind::Activate,
            writer: Writer::Api,
            watched: None,
        };
        for (expected, seen, is_met) in [
            (None, Some(&pointer), true),
            (Some(Some(digest)), Some(&pointer), true),
            (Some(Some(other)), Some(&pointer), false),
            (Some(None), Some(&pointer), false),
            (Some(None), None, true),
            (Some(Some(digest)), None, false),
        ] {
            let checked = check_expected(&Name::constant("a"), expected.map(Expected), seen);
            assert_eq!(checked.is_ok(), is_met, "{expected:?} {seen:?}");
        }
    }
}
