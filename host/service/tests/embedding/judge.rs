//! A judge of the program's own, and the intent that it is given.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
};

use lockgate_service::{
    Advisor, Completion, Config, ConflictKind, Failure, IntentType, Interrupt, Model, NewIntent,
    NewTurn, Posted, Prompt, RunId, ThreadMessage, ThreadMessageType, Tokens, Verdict,
};

use crate::desk::{Desk, FOR_THE_JUDGE, conflict_of};

/// Gives one answer to everything, and keeps what it was asked.
struct Scripted {
    answer: Result<&'static str, Failure>,
    prompts: Arc<Mutex<Vec<Prompt>>>,
}

impl Model for Scripted {
    fn complete<'a>(
        &'a self,
        prompt: &'a Prompt,
    ) -> Pin<Box<dyn Future<Output = Completion> + Send + 'a>> {
        Box::pin(async move {
            self.prompts.lock().unwrap().push(prompt.clone());
            Completion::new(self.answer.map(String::from), Some(Tokens::new(40, 2)))
        })
    }
}

async fn say(desk: &Desk, run: &RunId, id: &str, text: &str) -> Posted {
    let intent = NewIntent::new(id.parse().unwrap(), IntentType::Message, text);
    desk.gate.post_intent(&desk.admin, run, intent).await.unwrap()
}

#[tokio::test]
async fn a_custom_model_judges_a_call_and_is_charged_to_the_run() {
    for (answer, expected) in [
        (Ok(r#"{"decision": "allow"}"#), Verdict::Allow),
        (Ok(r#"{"decision": "deny"}"#), Verdict::Deny),
        (Err(Failure::Truncated), Verdict::RequireApproval),
    ] {
        let prompts = Arc::default();
        let model = Scripted { answer, prompts: Arc::clone(&prompts) };
        let mut config = Config::in_memory();
        config.judge = Some(Advisor::new("scripted".parse().unwrap(), model));
        let desk = Desk::publish(config).await;
        let run = desk.run().await;
        say(&desk, &run, "m", "Refund the postage.").await;

        let decision = desk.refund(&run, "a", FOR_THE_JUDGE).await.unwrap();
        assert_eq!(decision.verdict, expected, "{answer:?}");
        assert_eq!(desk.gate.run(&desk.admin, &run).await.unwrap().used.tokens, 42);
        let prompts = prompts.lock().unwrap();
        assert_eq!(prompts.len(), 1);
        assert!(prompts[0].trusted.contains("Refund the postage."), "{prompts:?}");
    }
}

#[tokio::test]
async fn a_turn_that_is_superseded_or_interrupted_does_no_more() {
    let desk = Desk::in_memory().await;
    let (gate, admin, run) = (&desk.gate, &desk.admin, desk.run().await);
    let first = say(&desk, &run, "m1", "Refund the postage.").await;
    let queued = say(&desk, &run, "m2", "Refund all of it.").await;
    let turn = gate.start_turn(admin, &run, NewTurn::new(queued.seq)).await.unwrap();

    let mut again = NewTurn::new(first.seq);
    again.attempt = Some(2);
    assert_eq!(conflict_of(gate.start_turn(admin, &run, again).await), ConflictKind::Superseded);

    let delegate = |id: &str| {
        let (id, child) = (id.parse().unwrap(), "child".parse().unwrap());
        let message = ThreadMessage::new(id, ThreadMessageType::Delegation, turn.id, child, "Go.");
        gate.send_message(admin, &run, message)
    };
    delegate("d1").await.unwrap();
    let stopped = gate.interrupt(admin, &run, Interrupt::default()).await.unwrap();
    assert_eq!(stopped.threads.len(), 2);
    assert_eq!(conflict_of(delegate("d2").await), ConflictKind::Interrupted);
}
