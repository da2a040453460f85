//! What screening a result of 100 KB costs, against a decision in the same run.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use lockgate_api::RunCreated;
use serde_json::{Value, json};

use crate::{
    Args, Targets,
    load::Connection,
    rules::write_bundle,
    servers::{ADMIN_TOKEN, Server, post},
    stats::median,
};

const RULES: &str = r"default: allow
results:
  - name: private
    verdict: redact
    detectors: [card_number, iban, credential]
    fields: [phone]
    patterns: ['\d{3}-\d{2}-\d{4}']
";
const RESULT_BYTES: usize = 100_000;
/// Policies are snapshotted after their first calls, which are therefore left out.
const WARMING: usize = 100;
const SAMPLES: usize = 501;
/// Each holds something that the policy must hide.
const SECRETS: [&str; 5] = [
    "4111 1111 1111 1111",
    "DE89370400440532013000",
    "Bearer FAKE0fake1FAKE2fake3",
    "078-05-1120",
    "+1 555 0100",
];

pub async fn measure(args: &Args, scratch: &Path, targets: &mut Targets) -> Result<()> {
    let bundle = write_bundle(scratch, "orders", &[], RULES)?;
    let server = Server::watching("results", args, &scratch.join("results"), &bundle).await?;
    let connection = &mut Connection::open(server.address).await?;
    let new = json!({"bundle": "orders", "tools": [{"name": "list", "inputSchema": {}}]});
    let create = post("/v1/runs", ADMIN_TOKEN, &new.to_string());

    for (kind, result) in [("JSON", orders()), ("prose", letter())] {
        let run: RunCreated = serde_json::from_str(connection.exchange(&create).await?)?;
        let (mut decisions, mut screenings) = (Vec::new(), Vec::new());
        let report = json!({"tool": "list", "arguments": {}, "result": result}).to_string();
        // The decisions come first, so that none pays for the writing of a result.
        for id in 0..WARMING + SAMPLES {
            let call = json!({"tool_call_id": id.to_string(), "tool": "list"}).to_string();
            let request = post(&format!("/v1/runs/{}/calls", run.id), &run.token, &call);
            let start = Instant::now();
            let answer = connection.exchange(&request).await?;
            decisions.push(start.elapsed());
            ensure!(answer.contains(r#""verdict":"allow""#), "{answer}");
        }
        for id in 0..WARMING + SAMPLES {
            let path = format!("/v1/runs/{}/calls/{id}/result", run.id);
            let (request, start) = (post(&path, &run.token, &report), Instant::now());
            let answer = connection.exchange(&request).await?;
            screenings.push(start.elapsed());
            let is_hidden = |secret: &&str| result.contains(secret) && !answer.contains(secret);
            ensure!(
                answer.len() > RESULT_BYTES / 2 && SECRETS.iter().all(is_hidden),
                "{answer:.500}"
            );
        }
        let (decision, screening) =
            (median(decisions.drain(WARMING..)), median(screenings.drain(WARMING..)));
        println!(
            "{} bytes of {kind}: {screening:.0?}, and a decision {decision:.0?}",
            result.len()
        );
        let what = format!("screening 100 KB of {kind}, in decisions");
        targets.at_most(&what, screening.div_duration_f64(decision), 10.0);
    }
    Ok(())
}

/// Records of about 400 bytes. Each has the field, and most have something else to redact.
fn orders() -> String {
    let order = |number: usize| {
        json!({
            "id": format!("order-{number:06}"),
            "created_at_ms": 1_767_225_600_000 + number * 7_919,
            "customer": {"name": format!("Customer {number}"), "phone": format!("+1 555 {:04}", 100 + number)},
            "items": [{"sku": format!("SKU-{number}"), "count": 2, "price": 19.5}],
            "status": "paid",
            "notes": format!("{} {}.", sentence(number), SECRETS[number % SECRETS.len()]),
        })
    };
    let mut bytes = 0;
    let orders = (0..).map(order).take_while(|order| {
        let is_wanted = bytes < RESULT_BYTES;
        bytes += order.to_string().len() + 1;
        is_wanted
    });
    orders.collect::<Value>().to_string()
}

fn letter() -> String {
    let mut text = json!({"phone": SECRETS[4]}).to_string();
    for line in 0.. {
        if text.len() >= RESULT_BYTES {
            break;
        }
        text += &format!("\n{} {}.", sentence(line), SECRETS[line % SECRETS.len()]);
    }
    text
}

fn sentence(number: usize) -> String {
    format!(
        "The customer wrote on 2026-01-{:02} that parcel {number} had been left with a neighbour, \
         asked us to confirm the address before the next delivery, and gave these details:",
        number % 28 + 1
    )
}
