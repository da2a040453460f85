//! What an agent tells its hook between calls.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{Result, conversation::Conversation, event::Session, searches};

/// Claude Code does not say what its user answered, but a call that it asked about runs only if
/// they agreed.
pub async fn record_answers(
    conversation: &Conversation,
    call_ids: Option<&[String]>,
    has_run: bool,
) -> Result<()> {
    let has_ended = |id: &String| call_ids.is_none_or(|ids| ids.contains(id));
    for (id, call) in conversation.record.progress.asks.iter().filter(|(id, _)| has_ended(id)) {
        conversation.record_answer(call, has_run).await?;
        conversation.update(|progress| progress.asks.remove(id))?;
    }
    Ok(())
}

pub fn add_directory(conversation: &Conversation, directory: PathBuf) -> Result<()> {
    conversation.update(|progress| progress.added.push(directory))
}

/// Gemini lets a hook replace a result only by refusing it, with a reason that the model reads.
pub fn sift_search(
    session: &Session,
    conversation: &Conversation,
    directory: &str,
    result: &str,
) -> Result<Option<Value>> {
    let layout = conversation.layout(session);
    let searched = session.directory.join(directory);
    let bases = [&[searched], &layout.directories[..]].concat();
    let (rest, has_hidden) = searches::sift(result, &bases, &layout);
    if has_hidden {
        conversation.update(|progress| progress.has_hidden_match = true)?;
    }
    // From then on each result looks alike, or a secret could be guessed letter by letter.
    let is_replaced = has_hidden || conversation.record.progress.has_hidden_match;
    Ok(is_replaced.then(|| json!({"decision": "deny", "reason": rest})))
}
