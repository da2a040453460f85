//! What policies read from tables and from their run's history, kept so that a call can be replayed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Answer, CallId, Code, Digest, Name, Reason};

/// One lookup in a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowRead {
    /// The table's name.
    pub table: Name,
    /// The key that the policy asked for.
    pub key: String,
    /// What it was told.
    pub row: Row,
}

/// A table's answer for one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Row {
    /// The row's value, as JSON.
    Found(String),
    /// The table has no such key.
    Absent,
    /// There is no such table, which fails the policy.
    NoTable,
    /// The table is older than its `max_age`, which fails the policy.
    TooOld,
}

/// A policy's question about its run's history. Each holds the text that the policy passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question<'a> {
    Calls(&'a str),
    Origin(&'a str),
    OriginsIn(&'a str),
    PrivateValues(&'a str),
}

/// One question about the run's history, and its answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryRead {
    /// The question's digest, since it may be as large as the arguments.
    pub question: Digest,
    /// The JSON that the policy was given, or why there was none, which fails the policy.
    pub answer: Result<String, Reason>,
    /// Whether the answer is one origin or a list of them, which a card then shows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_origins: bool,
}

/// Where a value in a call's arguments came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Provenance {
    /// The value that a policy asked about.
    pub value: String,
    /// The most trustworthy of the kinds of text that it appears in.
    pub origin: ValueOrigin,
    /// The results of that kind that it appears in.
    pub sources: Vec<ResultField>,
    /// The rest of a sentence about the value, such as `appears only in the text of bill.txt`.
    pub summary: String,
}

/// The kinds of text that a value can come from, from the most trustworthy to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ValueOrigin {
    /// The user's own words.
    Intent,
    /// A field of a result that the operator declared trustworthy.
    Trusted,
    /// Any other part of a result.
    Untrusted,
    /// Nothing that the run has seen.
    Nowhere,
}

/// A field of an earlier call's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ResultField {
    /// The tool that returned it.
    pub tool: String,
    /// The call that returned it.
    pub call: CallId,
    /// Its path, without list indexes. Empty for the result as a whole.
    pub field: String,
}

/// A policy's request to have part of a result replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redaction {
    /// What to replace, as the JSON that the policy passed.
    pub selector: String,
    /// Why. It reaches the ledger, and stands in the result where the text was.
    pub code: Code,
}

impl<'a> Question<'a> {
    pub fn text(&self) -> &'a str {
        let (Self::Calls(text)
        | Self::Origin(text)
        | Self::OriginsIn(text)
        | Self::PrivateValues(text)) = *self;
        text
    }

    pub fn digest(&self) -> Digest {
        let kind = match self {
            Self::Calls(_) => "calls",
            Self::Origin(_) => "origin",
            Self::OriginsIn(_) => "origins_in",
            Self::PrivateValues(_) => "private_values",
        };
        Digest::of_parts(&[kind.as_bytes(), self.text().as_bytes()])
    }
}

impl Provenance {
    /// Each origin that these policies were told, once, with the least trustworthy first.
    #[doc(hidden)]
    pub fn all_in<'a>(answers: impl IntoIterator<Item = &'a Answer>) -> Vec<Self> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Told {
            One(Provenance),
            Many(Vec<Provenance>),
        }
        let reads = answers.into_iter().flat_map(|answer| &answer.history_reads);
        let told =
            reads.filter(|read| read.has_origins).filter_map(|read| read.answer.as_ref().ok());
        let mut all = Vec::new();
        for told in told.filter_map(|json| serde_json::from_str(json).ok()) {
            match told {
                Told::One(one) => all.push(one),
                Told::Many(many) => all.extend(many),
            }
        }
        all.sort_by(|a, b| (b.origin, &a.value).cmp(&(a.origin, &b.value)));
        all.dedup();
        all
    }
}
