//! Closing a gate, and opening its directory again.

use lockgate_service::{Config, DataDir, Error, Keyring, Verdict, Vote};

use crate::desk::{Desk, FOR_ONE_PERSON, ROUTINE, new_run};

#[tokio::test]
async fn a_directory_keeps_runs_and_cards_for_whoever_has_its_key() {
    let dir = tempfile::tempdir().unwrap();
    let config = || {
        let data = DataDir::open(dir.path()).unwrap();
        Config::new(data.database(), data.keyring().unwrap())
    };
    let desk = Desk::publish(config()).await;
    let run = desk.gate.create_run(&desk.admin, new_run()).await.unwrap();
    desk.refund(&run.id, "a", ROUTINE).await.unwrap();
    let card = desk.refund(&run.id, "b", FOR_ONE_PERSON).await.unwrap().approval_id.unwrap();
    let log_key = desk.gate.log_keys(&desk.admin).await.unwrap().key;
    desk.gate.close().await;

    let mut with_another_key = config();
    with_another_key.keyring = Keyring::random();
    assert!(matches!(Desk::open(with_another_key).await, Err(Error::Invalid(_))));

    let desk = Desk::open(config()).await.unwrap();
    assert_eq!(desk.gate.log_keys(&desk.admin).await.unwrap().key, log_key);
    assert_eq!(desk.gate.authenticate(&run.token).await.unwrap().own_run(), Some(&run.id));
    assert!(desk.refund(&run.id, "a", ROUTINE).await.unwrap().repeat);
    let decided = desk.gate.decide_approval(&desk.admin, &card, Vote::Approve.into()).await;
    assert_eq!(decided.unwrap().call.verdict, Verdict::Allow);
    assert_ne!(desk.run().await, run.id);
    desk.gate.close().await;
}
