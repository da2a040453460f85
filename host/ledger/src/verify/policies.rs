//! The bytes that runs froze: each has its digest, and each bundle has all of its own.

use std::collections::{BTreeMap, HashSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use lockgate_gate::{BundleRef, Digest, FrozenRun, Name};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{Checked, Flaw, Observer, check_limit, parse, require, wrong};

const BLOB_BYTES_MAX: usize = 128 << 20;
const ITEMS_MAX: usize = 100_000;
/// Far more than a manifest or a bundle's signatures can take.
const SMALL_BYTES_MAX: usize = 32 << 10;

#[derive(Default)]
pub struct Contents {
    blobs: HashSet<Digest>,
    unfinished: Option<(Digest, Sha256, usize)>,
    bundles: BTreeMap<Digest, (BundleSeen, Vec<Policy>)>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BundleSeen {
    pub name: Name,
    pub digest: Digest,
    pub runs: u64,
    /// As the archive has them. They are not checked here.
    pub signatures: Vec<String>,
}

#[derive(Deserialize)]
struct Piece<'a> {
    digest: Digest,
    last: bool,
    base64: &'a str,
}

#[derive(Deserialize)]
struct Manifest {
    name: Name,
    policies: Vec<Policy>,
}

#[derive(Deserialize)]
struct Policy {
    name: Name,
    module: Digest,
    settings: Digest,
}

#[derive(Deserialize)]
struct Signatures {
    bundle: Digest,
    signatures: Vec<String>,
}

impl Contents {
    pub fn is_within_a_blob(&self) -> bool {
        self.unfinished.is_some()
    }

    pub fn blob(&mut self, payload: &str, observer: &mut dyn Observer) -> Checked {
        let Piece { digest, last, base64 } = parse("blob", payload)?;
        let (begun, mut hasher, size) =
            self.unfinished.take().unwrap_or((digest, Sha256::new(), 0));
        require!(begun == digest, "the blob {begun} is cut short");
        require!(!self.blobs.contains(&digest), "the blob {digest} comes twice");
        let bytes = BASE64_STANDARD.decode(base64).map_err(|_| wrong("the blob is not base64"))?;
        check_limit(size + bytes.len(), BLOB_BYTES_MAX, "bytes in a blob")?;
        hasher.update(&bytes);
        observer.bytes(digest, &bytes).map_err(Flaw::Unreadable)?;
        if !last {
            self.unfinished = Some((digest, hasher, size + bytes.len()));
            return Ok(());
        }
        require!(
            Digest::from_bytes(hasher.finalize().into()) == digest,
            "a module, settings file or tool set was swapped: these bytes are not {digest}"
        );
        self.blobs.insert(digest);
        self.check_count()
    }

    pub fn bundle(&mut self, payload: &str, observer: &mut dyn Observer) -> Checked {
        check_limit(payload.len(), SMALL_BYTES_MAX, "bytes in a manifest")?;
        let (Manifest { name, policies }, digest) =
            (parse("manifest", payload)?, Digest::of(payload));
        for part in policies.iter().flat_map(|policy| [policy.module, policy.settings]) {
            require!(
                self.blobs.contains(&part),
                "bundle `{name}` needs the blob {part}, which is missing"
            );
        }
        require!(!self.bundles.contains_key(&digest), "the bundle {digest} comes twice");
        if !self.blobs.contains(&digest) {
            observer.bytes(digest, payload.as_bytes()).map_err(Flaw::Unreadable)?;
        }
        self.bundles.insert(
            digest,
            (BundleSeen { name, digest, runs: 0, signatures: Vec::new() }, policies),
        );
        self.check_count()
    }

    pub fn signatures(&mut self, payload: &str) -> Checked {
        check_limit(payload.len(), SMALL_BYTES_MAX, "bytes of signatures")?;
        let Signatures { bundle, signatures } = parse("list of signatures", payload)?;
        let (seen, _) = self.bundles.get_mut(&bundle).ok_or_else(|| {
            wrong(format_args!("the signed bundle {bundle} is missing or changed"))
        })?;
        seen.signatures = signatures;
        Ok(())
    }

    /// The bundle, policy and module that each of the run's decisions must name.
    pub fn modules_of(&mut self, run: &FrozenRun) -> Checked<Vec<(Name, Name, Digest)>> {
        require!(
            self.blobs.contains(&run.tools_digest),
            "the frozen tool set {} is missing",
            run.tools_digest
        );
        require!(
            run.policy_digest == BundleRef::policy_digest(&run.bundles),
            "the run's policy_digest is not that of its bundles"
        );
        let mut modules = Vec::new();
        for BundleRef { name, digest } in &run.bundles {
            let found = self.bundles.get_mut(digest).filter(|(seen, _)| seen.name == *name);
            let (seen, policies) = found.ok_or_else(|| {
                wrong(format_args!("the frozen bundle `{name}` at {digest} is missing or changed"))
            })?;
            seen.runs += 1;
            modules.extend(
                policies.iter().map(|policy| (name.clone(), policy.name.clone(), policy.module)),
            );
            check_limit(modules.len(), ITEMS_MAX, "policies in a run")?;
        }
        Ok(modules)
    }

    pub fn into_bundles(self) -> Vec<BundleSeen> {
        self.bundles.into_values().map(|(seen, _)| seen).collect()
    }

    fn check_count(&self) -> Checked {
        check_limit(self.blobs.len() + self.bundles.len(), ITEMS_MAX, "blobs and bundles")
    }
}
