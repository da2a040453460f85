//! Creating runs, and deciding their calls.

use lockgate_service::{
    CallRequest, ConflictKind, Error, NewRun, Origin, PermissionPolicy, PermissionPolicyType,
    RawValue, RunStatus, Site, Source, ToolResult, TrustTier, UniqueMap, Verdict, Vote,
};

use crate::desk::{Desk, FOR_ONE_PERSON, ROUTINE, TOO_MUCH, TOOLS, conflict_of, new_run, refund};

#[tokio::test]
async fn a_run_decides_calls_until_it_ends() {
    let desk = Desk::in_memory().await;
    let created = desk.gate.create_run(&desk.admin, new_run()).await.unwrap();
    let agent = desk.gate.authenticate(&created.token).await.unwrap();
    assert_eq!(agent.own_run(), Some(&created.id));

    let calls = vec![refund("a", ROUTINE), refund("b", FOR_ONE_PERSON), refund("c", TOO_MUCH)];
    let decisions = desk.gate.decide_batch(&agent, &created.id, calls).await.unwrap();
    let verdicts: Vec<_> = decisions.into_iter().map(|each| each.unwrap().verdict).collect();
    assert_eq!(verdicts, [Verdict::Allow, Verdict::RequireApproval, Verdict::Deny]);

    assert!(desk.refund(&created.id, "a", ROUTINE).await.unwrap().repeat);
    let reused = desk.refund(&created.id, "a", ROUTINE + 1).await;
    assert_eq!(conflict_of(reused), ConflictKind::IdInUse);

    let ended = desk.gate.end_run(&desk.admin, &created.id).await.unwrap();
    assert_eq!(ended.status, RunStatus::Ended);
    let late = desk.refund(&created.id, "d", ROUTINE).await.unwrap();
    assert_eq!((late.verdict, late.source), (Verdict::Deny, Source::Run));
}

#[tokio::test]
async fn a_requests_optional_fields_are_set_in_rust() {
    let desk = Desk::in_memory().await;
    let mut new = NewRun::default();
    new.bundle = Some("desk".into());
    new.tools = Some(RawValue::from_string(TOOLS.into()).unwrap());
    new.permission_policy = Some(PermissionPolicy { r#type: PermissionPolicyType::AlwaysAllow });
    new.attributes = Some(UniqueMap([("team".into(), "support".into())].into()));
    new.origin = Some(Origin::PullRequest {
        base_repository: "shop/site".into(),
        head_repository: Some("stranger/site".into()),
    });
    let id = desk.gate.create_run(&desk.admin, new).await.unwrap().id;
    let run = desk.gate.run(&desk.admin, &id).await.unwrap();
    assert_eq!((run.trust_tier, &*run.attributes["team"]), (TrustTier::ReadOnly, "support"));

    let mut site = Site::default();
    site.directory = Some("/shop".into());
    let mut call = refund("a", ROUTINE);
    call.site = Some(site);
    assert_eq!(desk.gate.decide(&desk.admin, &id, call).await.unwrap().source, Source::TrustTier);
}

#[tokio::test]
async fn a_run_that_needs_a_server_is_refused() {
    let desk = Desk::in_memory().await;
    let (mut connected, mut sandboxed) = (new_run(), new_run());
    connected.connections = Some(["github".parse().unwrap()].into());
    sandboxed.capabilities = Some(["files".into()].into());
    for (field, new) in [("connections", connected), ("capabilities", sandboxed)] {
        let refused = desk.gate.create_run(&desk.admin, new).await;
        let Err(Error::Invalid(invalid)) = refused else { panic!("{refused:?}") };
        assert_eq!(invalid.field(), Some(field));
        assert_eq!(invalid.problem(), "only `lockgate serve` can attach them to a run");
    }
}

#[tokio::test]
async fn mistakes_are_told_apart_without_their_text() {
    let desk = Desk::in_memory().await;
    let malformed = CallRequest::new("a", "refund", "{");
    assert!(matches!(malformed, Err(Error::Invalid(why)) if why.field() == Some("arguments")));
    assert!(matches!(desk.gate.authenticate("nobody").await, Err(Error::Unauthenticated)));
    let unknown = desk.gate.create_run(&desk.admin, NewRun::new("other", TOOLS).unwrap()).await;
    assert!(matches!(unknown, Err(Error::NotFound(_))), "{unknown:?}");
}

#[tokio::test]
async fn only_an_allowed_calls_result_reaches_the_agent() {
    let desk = Desk::in_memory().await;
    let run = desk.run().await;
    let read = async |id: &str, amount| {
        let call = desk.refund(&run, id, amount).await.unwrap().tool_call_id;
        let result = ToolResult::new("refund", refund(id, amount).arguments, "done");
        desk.gate.read_result(&desk.admin, &run, &call, result).await
    };
    assert_eq!(read("a", ROUTINE).await.unwrap().text, "done");
    assert_eq!(conflict_of(read("b", TOO_MUCH).await), ConflictKind::NotAllowed);
}

#[tokio::test]
async fn a_handed_over_call_takes_one_answer() {
    let desk = Desk::in_memory().await;
    let (mut new, mut call) = (new_run(), refund("a", FOR_ONE_PERSON));
    (new.hand_over, call.hand_over) = (true, true);
    let run = desk.gate.create_run(&desk.admin, new).await.unwrap().id;
    let asked = desk.gate.decide(&desk.admin, &run, call).await.unwrap();
    assert_eq!((asked.verdict, &asked.approval_id), (Verdict::RequireApproval, &None));

    let answer =
        |vote: Vote| desk.gate.answer_call(&desk.admin, &run, &asked.tool_call_id, vote.into());
    assert_eq!(answer(Vote::Approve).await.unwrap().decision, Vote::Approve);
    assert_eq!(conflict_of(answer(Vote::Deny).await), ConflictKind::TakesNoAnswer);
}
