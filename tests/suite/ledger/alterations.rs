//! Whatever is done to an archive, verification finds it.

use std::{collections::BTreeMap, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use lockgate_gate::Digest;
use lockgate_ledger::{Entry, Frontier, LogKey, Salt};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json, value::RawValue};

use crate::{
    runtime::approvals::remembering::archive_with_answers,
    runtime::audit::claims::{run_with_a_baseline, second_week, without_its_first_run},
    runtime::audit::exports::{eventful_runs, idle_log, lengthen_log},
    runtime::results::archive_with_results,
    support::{Archive, Fixture, Output, assert_mentions, env_number, example, repository, typed},
};

const KINDS: usize = 14;

/// A whole tenant's, and one run's with most of the log as hashes.
async fn good_archives() -> [Archive; 2] {
    let export = async |is_one_run| {
        let fixture = Fixture::configured(example("refunds"), idle_log).await;
        if is_one_run {
            lengthen_log(&fixture).await;
        }
        let run = eventful_runs(&fixture).await.remove(0).id;
        Archive::export(&fixture.gate, &fixture.admin, json!({"run": is_one_run.then_some(run)}))
            .await
    };
    [export(false).await, export(true).await]
}

fn flip(text: &mut String, marker: &str) {
    let at = text.find(marker).unwrap() + marker.len();
    text.replace_range(at..=at, if &text[at..=at] == "2" { "3" } else { "2" });
}

/// Gives the events from `at` on the hashes that their bodies now need.
fn rechain(archive: &mut Archive, at: usize) {
    let start = archive.all("run").into_iter().rfind(|run| *run < at).unwrap();
    let mut head = Digest::from_bytes([0; 32]);
    let run = archive.lines[start + 1..].iter_mut().take_while(|(kind, _)| kind.starts_with("ev"));
    for (seq, (_, payload)) in (1..).zip(run.filter(|(kind, _)| kind == "event")) {
        let body = format!(
            "{{\"seq\":{seq},{}",
            Entry::from_json(payload).unwrap().body.split_once(',').unwrap().1
        );
        head = Digest::of_pair(head.as_bytes(), body.as_bytes());
        *payload = Entry { seq, body, hash: head }.to_json();
    }
}

/// Returns what it did.
fn alter(archive: &mut Archive, kind: usize, rng: &mut StdRng) -> &'static str {
    let mut any = |kind: &str| *archive.all(kind).choose(rng).unwrap();
    let [event, other, blob, evidence, run, entry, audit] =
        ["event", "event", "blob", "evidence", "run", "entry", "audit"].map(&mut any);
    let (last_run, lines) = (archive.all("run").pop().unwrap(), &mut archive.lines);
    let end = lines.len() - 1;
    match kind {
        0 => (flip(&mut lines[event].1, "\"at_ms\":"), "change an event").1,
        1 => {
            flip(&mut lines[event].1, "\"at_ms\":");
            rechain(archive, event);
            "change an event, and chain the rest anew"
        }
        2 => (lines.remove(event), "drop an event").1,
        3 => (lines.insert(event, lines[other].clone()), "insert an event").1,
        4 => {
            (lines.swap(event, if event == other { event - 1 } else { other }), "reorder events").1
        }
        5 => (lines.drain(rng.random_range(last_run + 1..end)..end).count(), "cut the tail").1,
        6 => {
            let mut piece: Value = lines[blob].1.parse().unwrap();
            let mut bytes = BASE64_STANDARD.decode(piece["base64"].as_str().unwrap()).unwrap();
            let at = rng.random_range(0..bytes.len());
            bytes[at] ^= 1;
            piece["base64"] = BASE64_STANDARD.encode(&bytes).into();
            if rng.random() {
                let (old, new) =
                    (piece["digest"].as_str().unwrap().to_owned(), Digest::of(bytes).to_string());
                lines[blob].1 = piece.to_string();
                lines
                    .iter_mut()
                    .filter(|(kind, _)| kind != "event")
                    .for_each(|(_, payload)| *payload = payload.replace(&old, &new));
            } else {
                lines[blob].1 = piece.to_string();
            }
            "swap a module, settings or a schema"
        }
        7 => (flip(&mut lines[evidence].1, "\"now_ms\":"), "change an input").1,
        8 => {
            (
                lines[evidence].1 =
                    lines[evidence].1.replacen("\"arguments\":{", "\"arguments\":{ ", 1),
                "change arguments",
            )
                .1
        }
        9 => {
            let salt = |line: &(String, String)| line.1.parse::<Value>().unwrap()["salt"].clone();
            let another = lines
                .iter()
                .position(|line| line.0 == "evidence" && salt(line) != salt(&lines[evidence]))
                .unwrap();
            lines.swap(evidence, another);
            "swap evidence"
        }
        10 => (flip(&mut lines[run].1, "\"fuel\":"), "change a frozen run").1,
        11 => (lines.drain(last_run..end).count(), "drop a run").1,
        12 => (lines.remove(entry), "drop a log entry").1,
        _ => (flip(&mut lines[audit].1, "\"at_ms\":"), "change the audit log").1,
    }
}

/// Each once as anyone could make it, and once sealed anew, so that the seal is not all that finds it.
fn altered(good: &[Archive], rounds: usize) -> Vec<(String, Archive)> {
    let seed = env_number("LOCKGATE_TEST_SEED").unwrap_or(7);
    let (mut rng, mut all) = (StdRng::seed_from_u64(seed), Vec::new());
    for round in 0..rounds * KINDS {
        let mut archive = good[round / KINDS % good.len()].clone();
        let what =
            format!("seed {seed}, round {round}: {}", alter(&mut archive, round % KINDS, &mut rng));
        all.extend([(format!("{what}, sealed anew"), archive.signed_anew()), (what, archive)]);
    }
    // The last run's last entry is shown only as its hash, so that its events can be left out.
    let mut cut = good[0].clone();
    let run = cut.all("run").pop().unwrap();
    let id = cut.lines[run].1.parse::<Value>().unwrap()["id"].to_string();
    cut.lines[0].1 = cut.lines[0]
        .1
        .replace("{\"type\":\"tenant\"}", &format!("{{\"type\":\"run\",\"id\":{id}}}"));
    let (first_run, head) = (cut.all("run")[0], cut.all("entry").pop().unwrap());
    cut.lines.truncate(run + 2);
    let mut place = 0..;
    cut.lines.retain(|(kind, _)| {
        place.next().is_some_and(|at| {
            !(first_run..run).contains(&at)
                || !["run", "event", "evidence"].contains(&kind.as_str())
        })
    });
    cut.lines[head] = (
        "subtree".into(),
        json!({"level": 0, "hash": Frontier::default().append(&cut.lines[head].1).unwrap()[0]})
            .to_string(),
    );
    assert_mentions(cut.signed_anew().verify().unwrap_err(), "part of a short log is hidden");
    all.push(("hide a run's head".into(), cut.signed_anew()));
    for archive in good {
        all.push((
            "sign with another key".into(),
            Archive { key: archive.key.clone(), ..archive.signed_anew() },
        ));
        let mut thinned = archive.clone();
        thinned.lines.remove(archive.all("evidence")[0]);
        all.push(("drop evidence".into(), thinned));
        all.push((
            "drop the seal".into(),
            Archive { lines: archive.lines[..archive.lines.len() - 1].into(), ..archive.clone() },
        ));
    }
    all
}

fn find(archive: &Archive, text: &str) -> usize {
    archive.lines.iter().position(|(kind, line)| kind == "event" && line.contains(text)).unwrap()
}

/// One run, changed and then logged and signed as if that were its true history.
fn rewritten(good: &Archive, change: &dyn Fn(&mut Archive)) -> Archive {
    let mut archive = good.clone();
    archive
        .lines
        .retain(|(kind, _)| !["evidence", "audit", "entry", "subtree"].contains(&kind.as_str()));
    archive.lines[0].1 = archive.lines[0].1.replace("\"audit_log\":true", "\"audit_log\":false");
    change(&mut archive);
    let first = archive.all("event")[0];
    rechain(&mut archive, first);
    let run: Value = archive.lines[first - 1].1.parse().unwrap();
    let (mut tree, last) = (Frontier::default(), archive.all("event").pop().unwrap());
    let time = |at: usize| archive.lines[at].1.parse::<Value>().unwrap()["at_ms"].take();
    // An event that is marked `mislogged` is logged with a time that is not its own.
    let times = [first + 1, last]
        .map(|at| if archive.lines[at].1.contains("\"mislogged\"") { json!(0) } else { time(at) });
    let entries = [("run.created", first), ("run.head", last)].map(|(kind, at)| {
            let event: Value = archive.lines[at].1.parse().unwrap();
            let entry = json!({"type": kind, "at_ms": 0, "run_id": run["id"], "created_at_ms": run["created_at_ms"], "seq": event["seq"], "hash": event["hash"], "events_at_ms": times});
            tree.append(&entry.to_string()).unwrap();
            ("entry".to_owned(), entry.to_string())
        });
    archive.lines[1].1 = json!(
        LogKey::new(&good.checkpoint().origin, [1; 32])
            .unwrap()
            .checkpoint(2, tree.root())
            .unwrap()
    )
    .to_string();
    archive.lines.splice(2..2, entries);
    archive.signed_anew()
}

fn unlawful(good: &Archive) -> Vec<(&'static str, Archive)> {
    let rewrite = |change: &dyn Fn(&mut Archive)| rewritten(good, change);
    let replace = |within: &'static str, from: &'static str, to: &'static str| {
        rewrite(&|archive| {
            let at = find(archive, within);
            archive.lines[at].1 = archive.lines[at].1.replace(from, to);
        })
    };
    let repeat = |text: &'static str| {
        rewrite(&|archive| {
            let at = find(archive, text);
            archive.lines.splice(at..at, archive.lines[at..at + 2].to_vec());
        })
    };
    let remove =
        |text: &'static str| rewrite(&|archive| drop(archive.lines.remove(find(archive, text))));
    assert!(rewrite(&|_| {}).verify().is_ok());
    vec![
        ("it was decided already", repeat("\"decision\":\"approve\"")),
        ("is requested twice", repeat("tool.requested")),
        ("no request or decided card", remove("\"decision\":\"approve\"")),
        ("has no verdict event", remove("tool.decision")),
        (
            "its card was not approved",
            replace("\"decision\":\"approve\"", "\"approve\"", "\"deny\""),
        ),
        (
            "an approval that nobody gave",
            replace("tool.decision", "\"source\":\"policy\"", "\"source\":\"approval\""),
        ),
        (
            "after the run has ended",
            rewrite(&|archive| {
                let end = archive.lines.remove(find(archive, "run.ended"));
                archive.lines.insert(find(archive, "tool.requested"), end);
            }),
        ),
        (
            "not those of the frozen bundles",
            replace("tool.decision", "\"policy\":\"limits\"", "\"policy\":\"others\""),
        ),
        ("after it expired", replace("\"decision\":\"approve\"", "\"at_ms\":1", "\"at_ms\":2")),
        ("by nobody", replace("\"decision\":\"approve\"", ",\"by\":\"admin\"", "")),
        ("decision is unknown", replace("\"decision\":\"deny\"", "\"deny\"", "\"other\"")),
        ("another card", replace("\"source\":\"approval\"", "apr_", "apr_0")),
        (
            "where it needs a card",
            rewrite(&|archive| {
                let at = find(archive, "approval.requested");
                archive.lines[at].1 = archive.lines[at]
                    .1
                    .replace("approval.requested", "approval.handed_over")
                    .replace("approval_id", "unknown_field");
            }),
        ),
        (
            "the log gives it another time",
            replace("tool.requested", "\"at_ms\"", "\"mislogged\":true,\"at_ms\""),
        ),
        ("pins no inputs", replace("tool.decision", "inputs_digest", "unknown_field")),
        (
            "not the frozen policy",
            rewrite(&|archive| {
                let at = find(archive, "tool.decision");
                flip(&mut archive.lines[at].1, "\"policy_digest\":\"sha256:");
            }),
        ),
    ]
}

/// Of a run in which the user answered an ask, and then a rule answered another.
fn unlawful_answers(good: &Archive) -> Vec<(&'static str, Archive)> {
    let replace = |within: &'static str, from: &'static str, to: &'static str| {
        rewritten(good, &|archive| {
            let at = find(archive, within);
            archive.lines[at].1 = archive.lines[at].1.replace(from, to);
        })
    };
    let twice = rewritten(good, &|archive| {
        let at = find(archive, "approval.answered");
        archive.lines.insert(at, archive.lines[at].clone());
    });
    let late = rewritten(good, &|archive| {
        let answer = archive.lines.remove(find(archive, "approval.answered"));
        archive.lines.insert(find(archive, "run.ended") + 1, answer);
    });
    assert!(rewritten(good, &|_| {}).verify().is_ok());
    vec![
        ("has been answered already", twice),
        ("answered after the run has ended", late),
        ("was not handed over", replace("approval.answered", "\"first\"", "\"second\"")),
        ("decision is unknown", replace("approval.answered", "\"approve\"", "\"expire\"")),
        ("an approval that nobody gave", replace("tool.decision", "\"remembered\":", "\"other\":")),
    ]
}

/// Of a run with screened results, and additions that were given back.
fn unlawful_results(good: &Archive) -> Vec<(&'static str, Archive)> {
    let replace = |within: &'static str, from: &'static str, to: &'static str| {
        rewritten(good, &|archive| {
            let at = find(archive, within);
            archive.lines[at].1 = archive.lines[at].1.replace(from, to);
        })
    };
    let twice = |text: &'static str| {
        rewritten(good, &|archive| {
            let at = find(archive, text);
            archive.lines.insert(at, archive.lines[at].clone());
        })
    };
    let late = rewritten(good, &|archive| {
        let screened = archive.lines.remove(find(archive, "tool.screened"));
        archive.lines.insert(find(archive, "run.ended") + 1, screened);
    });
    let started = rewritten(good, &|archive| {
        let at = find(archive, "counters.given_back");
        let start = archive.lines[at].1.replace("counters.given_back", "tool.started");
        archive.lines.insert(at + 1, ("event".into(), start));
    });
    let evidence = |event: &str, from: &str, to: &str| {
        let (mut archive, at) = (good.clone(), find(good, event) - 1);
        archive.lines[at].1 = archive.lines[at].1.replace(from, to);
        archive.signed_anew()
    };
    assert!(rewritten(good, &|_| {}).verify().is_ok());
    vec![
        ("has two results", twice("tool.screened")),
        ("was not allowed", replace("tool.screened", "\"redacted\"", "\"denied\"")),
        ("screened after the run has ended", late),
        ("not among those of the frozen", replace("tool.screened", "\"limits\"", "\"others\"")),
        ("did not pass it", replace("\"withhold\"", "\"withhold\"", "\"pass\"")),
        ("has a shown_digest", replace("tool.screened", "shown_digest", "unknown_field")),
        ("pins no inputs", replace("tool.screened", "inputs_digest", "unknown_field")),
        ("given back twice", twice("counters.given_back")),
        ("neither the broker nor a member", replace("counters.given_back", "\"by\"", "\"other\"")),
        (
            "is no failure",
            replace("counters.given_back", ":\"failed\",\"by", ":\"ambiguous\",\"by"),
        ),
        ("starts after its additions were given back", started),
        ("result and inputs do not have", evidence("tool.screened", "paid by", "paid in")),
        ("result and inputs do not have", evidence("tool.screened", "card_number", "iban")),
        ("not that of the call", evidence("tool.screened", "\"o\"", "\"p\"")),
        (
            "which no event here pins",
            evidence("tool.requested", "\"salt\"", "\"result\":{},\"salt\""),
        ),
    ]
}

#[tokio::test]
async fn an_altered_or_unlawful_result_is_caught() {
    for (expected, archive) in unlawful_results(&archive_with_results().await) {
        assert_mentions(archive.verify().expect_err(expected), expected);
    }
}

#[tokio::test]
async fn a_screening_that_the_policies_would_not_give_does_not_replay() {
    let good = archive_with_results().await;
    let (at, replayed) = (find(&good, "tool.screened"), good.replay());
    assert_eq!((replayed.matched, replayed.results), (6, 2), "{replayed:?}");
    let salt: Salt = typed(good.lines[at - 1].1.parse::<Value>().unwrap()["salt"].take());
    let inputs_digest = |evidence: &str| {
        let members: BTreeMap<&str, &RawValue> = serde_json::from_str(evidence).unwrap();
        salt.digest(members["result"].get()).to_string()
    };
    for (from, to, expected) in [
        ("card_number", "iban", "asked to have redacted is not the same"),
        ("\"codes\":[\"cards\"]", "\"codes\":[\"other\"]", "or its codes are not"),
        ("\"is_vouched\":true", "\"is_vouched\":false", "how it was reported"),
    ] {
        let evidence = good.lines[at - 1].1.replace(from, to);
        let forged = rewritten(&good, &|archive| {
            let own = find(archive, "tool.screened");
            let event = archive.lines[own].1.replace(from, to);
            let digests = [&good.lines[at - 1].1, &evidence].map(|text| inputs_digest(text));
            archive.lines[own].1 = event.replace(&digests[0], &digests[1]);
            archive.lines.insert(own, ("evidence".into(), evidence.clone()));
        });
        assert_mentions(&forged.replay().mismatches[0].why, expected);
    }
}

#[tokio::test]
async fn every_seeded_alteration_is_caught() {
    let good = good_archives().await;
    assert_eq!(
        good.each_ref().map(|archive| archive.signed_anew().verify().unwrap().hidden_entries > 0),
        [false, true]
    );
    for (what, archive) in altered(&good, env_number("LOCKGATE_TEST_STEPS").unwrap_or(10) as usize)
    {
        assert!(archive.verify().is_err(), "{what}");
    }

    let mut resealed = good[0].clone();
    let other = good[0].signed_anew();
    *resealed.lines.last_mut().unwrap() = other.lines.last().unwrap().clone();
    let both = |demands: &mut lockgate_ledger::verify::Demands| {
        demands.keys = Some(vec![good[0].key.clone(), other.key.clone()])
    };
    assert_mentions(
        resealed.verify_with(both).unwrap_err(),
        "must be by the checkpoint's key, is not signed",
    );

    let mut changed = good[1].clone();
    flip(&mut changed.lines[good[1].all("event")[4]].1, "\"at_ms\":");
    let failure = changed.verify().unwrap_err();
    assert_eq!((failure.line, failure.seq), (good[1].all("event")[4] as u64 + 1, Some(5)));
    assert_mentions(failure, "it has been changed");
    let mut shorter = good[0].clone();
    alter(&mut shorter, 11, &mut StdRng::seed_from_u64(0));
    assert_mentions(
        shorter.signed_anew().verify().unwrap_err(),
        "is in the log, but missing from the archive",
    );
}

#[tokio::test]
async fn an_unlawful_order_is_caught_though_it_is_logged_and_signed() {
    let answers = unlawful_answers(&archive_with_answers().await);
    for (expected, archive) in unlawful(&good_archives().await[1]).into_iter().chain(answers) {
        assert_mentions(archive.verify().expect_err(expected), expected);
    }
}

#[tokio::test]
#[ignore = "needs scripts/test-languages"]
async fn the_second_verifier_agrees() {
    let (good, file) = (good_archives().await, tempfile::NamedTempFile::new().unwrap());
    let answered = archive_with_answers().await;
    let unlawful = unlawful(&good[1]).into_iter().chain(unlawful_answers(&answered));
    let screened = archive_with_results().await;
    let unlawful = unlawful.chain(unlawful_results(&screened));
    let unlawful = unlawful.map(|(what, archive)| (what.to_owned(), archive));
    let sound = good
        .iter()
        .chain([&answered, &screened])
        .flat_map(|archive| [archive.clone(), archive.signed_anew()])
        .map(|archive| ("good".to_owned(), archive));
    let (week, _) = second_week().await;
    let ranges =
        [("drop an older run".into(), without_its_first_run(&week)), ("good".into(), week)];
    let python = |archive: &Archive, policies: &[Digest]| {
        std::fs::write(&file, archive.text()).unwrap();
        let mut python = Command::new("python");
        Output::of(
            python
                .arg(repository().join("examples/verify_archive.py"))
                .arg(file.path())
                .arg(archive.key.to_string())
                .args(policies.iter().map(Digest::to_string)),
            "",
        )
    };
    let (archive, [baseline, own, wrong]) = run_with_a_baseline().await;
    assert_mentions(python(&archive, &[baseline, wrong]).exits(1), &own.to_string());
    python(&archive, &[baseline, own]).exits(0);
    for (what, archive) in sound.chain(altered(&good, 2)).chain(unlawful).chain(ranges) {
        let output = python(&archive, &[]);
        assert_eq!(
            (output.code, archive.verify().is_ok()),
            (i32::from(what != "good"), what == "good"),
            "{what}: {output:?}"
        );
        assert!(!output.stderr.contains("Traceback"), "{what}: {output:?}");
    }
}
