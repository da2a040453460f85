//! A run's events, and its export.

use lockgate_service::ExportQuery;

use crate::desk::{Desk, ROUTINE};

#[tokio::test]
async fn the_feed_and_the_export_hold_the_runs_events() {
    let desk = Desk::in_memory().await;
    let (gate, admin, run) = (&desk.gate, &desk.admin, desk.run().await);
    let other = desk.run().await;
    let mut feed = gate.follow_events(admin, &run, 0).await.unwrap();
    desk.refund(&run, "a", ROUTINE).await.unwrap();
    let head = gate.end_run(admin, &run).await.unwrap().head;

    let events = gate.events(admin, &run, 0, 100).await.unwrap();
    assert_eq!(events.last().unwrap().hash, head);
    assert!(events.iter().any(|event| event.body.contains("tool.decision")), "{events:?}");
    for event in &events {
        assert_eq!(feed.next().await.unwrap().as_ref(), Some(event));
    }

    let mut query = ExportQuery::default();
    query.run = Some(run.clone());
    let (mut export, mut archive) = (gate.export(admin, query).await.unwrap(), Vec::new());
    while let Some(chunk) = export.next().await {
        archive.extend(chunk.unwrap());
    }
    let archive = String::from_utf8(archive).unwrap();
    assert!(events.iter().all(|event| archive.contains(&event.to_json())), "{archive}");
    assert!(!archive.contains(other.as_str()), "{archive}");

    gate.close().await;
    assert_eq!(feed.next().await.unwrap(), None);
}
