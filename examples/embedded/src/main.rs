//! A refund desk with the gate inside it: `cargo run -p embedded`.
//!
//! Given a directory, it keeps its ledger there, and `lockgate serve --data` can open it afterwards.

use std::{error::Error, path::Path};

use lockgate_service::{
    Bundle, CallRequest, Caller, Config, DataDir, Lockgate, NewRun, Verdict, Vote,
};

const POLICY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../refunds");
const TOOLS: &str = r#"[{
    "name": "refund",
    "inputSchema": {
        "type": "object",
        "properties": {"customer": {"type": "string"}, "amount": {"type": "integer"}},
        "required": ["customer", "amount"]
    }
}]"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let config = match std::env::args_os().nth(1) {
        Some(dir) => {
            let data = DataDir::open(dir.as_ref())?;
            Config::new(data.database(), data.keyring()?)
        }
        None => Config::in_memory(),
    };
    let bundle = Bundle::read_dir(Path::new(POLICY), &config.limits.guest)?;
    let gate = Lockgate::open(config).await?;
    let operator = Caller::admin();
    gate.publish(&operator, bundle).await?;

    let run = gate.create_run(&operator, NewRun::new("refunds", TOOLS)?).await?;
    // The agent's side holds only the run's token, with which it cannot approve its own calls.
    let agent = gate.authenticate(&run.token).await?;

    for amount in [40, 250, 400] {
        let arguments = format!(r#"{{"customer": "c-17", "amount": {amount}}}"#);
        let call = CallRequest::new(&CallRequest::new_id(), "refund", &arguments)?;
        // An error is no decision, so the tool must not run.
        let mut decision = gate.decide(&agent, &run.id, call).await?;

        if let (Verdict::RequireApproval, Some(card)) = (decision.verdict, &decision.approval_id) {
            println!("approving {}", decision.reason.message);
            decision = gate.decide_approval(&operator, card, Vote::Approve.into()).await?.call;
        }
        match decision.verdict {
            Verdict::Allow => println!("refunded {amount}"),
            _ => println!("did not refund {amount}: {}", decision.reason.message),
        }
    }
    gate.end_run(&operator, &run.id).await?;
    gate.close().await;
    Ok(())
}
