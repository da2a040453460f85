//! `lockgate console`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{client::CommandClient, terminal};

#[derive(Serialize, Deserialize)]
struct SignInLink {
    url: String,
}

pub async fn run(client: &CommandClient) -> Result<()> {
    let link: SignInLink = client.post(&["sign-in-links"], &()).await?;
    if client.json {
        return terminal::json(&link);
    }
    terminal::aside("This link signs you in as the admin. It works once, for 15 minutes.");
    terminal::line(link.url)
}
