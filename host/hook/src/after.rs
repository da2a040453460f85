//! What an agent tells its hook between calls.

use std::path::PathBuf;

use crate::{
    Error, Result,
    conversation::Conversation,
    event::{Returned, Session},
    searches,
};

const GEMINI_SEARCHES: [&str; 2] = ["grep_search", "search_file_content"];

/// Claude Code does not say what its user answered, but a call that it asked about runs only if
/// they agreed. `None` stands for all the calls that are left.
pub async fn record_answers(
    conversation: &Conversation,
    calls: Option<&[Returned<'_>]>,
    has_run: bool,
) -> Result<()> {
    let has_ended =
        |id: &String| calls.is_none_or(|calls| calls.iter().any(|call| call.key == *id));
    for (id, call) in conversation.record.progress.asks.iter().filter(|(id, _)| has_ended(id)) {
        conversation.record_answer(call, has_run).await?;
        conversation.update(|progress| progress.asks.remove(id))?;
    }
    Ok(())
}

pub fn add_directory(conversation: &Conversation, directory: PathBuf) -> Result<()> {
    conversation.update(|progress| progress.added.push(directory))
}

pub fn is_gemini_search(returned: &Returned) -> bool {
    GEMINI_SEARCHES.contains(&returned.tool)
}

/// Returns what is to replace the result of one of Gemini's searches, if anything.
pub fn sift_search(
    session: &Session,
    conversation: &Conversation,
    search: &Returned,
) -> Result<Option<String>> {
    let result = search.response["llmContent"].as_str();
    let result = result.ok_or_else(|| Error::Input("the search's result is not text".into()))?;
    let directory = search.input["dir_path"].as_str().unwrap_or(".");
    let layout = conversation.layout(session);
    let searched = session.directory.join(directory);
    let bases = [&[searched], &layout.directories[..]].concat();
    let (rest, has_hidden) = searches::sift(result, &bases, &layout);
    if has_hidden {
        conversation.update(|progress| progress.has_hidden_match = true)?;
    }
    // From then on each result looks alike, or a secret could be guessed letter by letter.
    let is_replaced = has_hidden || conversation.record.progress.has_hidden_match;
    Ok(is_replaced.then_some(rest))
}
