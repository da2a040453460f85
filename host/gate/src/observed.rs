//! What the native stages read that can change while a run lives, besides its budget.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Binding, ConnectionState, FrozenRun, Name, Outcome, Reason, RuleInForce, Ruling, Source, Tool,
    binding::drift,
    permissions::{Holdings, IndexMarks},
};

/// It is kept as evidence, so that a replay reads the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Observed {
    /// The connection behind the tool, if it has one and that still exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<ConnectionState>,
    /// How a sandbox server's tools have changed, in the words of whoever runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holdings: Option<Arc<Holdings>>,
    /// How those of the agent's indexes stand that still exist.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub indexes: BTreeMap<Name, IndexMarks>,
    #[serde(skip_serializing_if = "CallProgress::is_fresh")]
    pub progress: CallProgress,
    /// Those of the rules that the call's asks offer which are remembered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<RuleInForce>,
    /// The caller cannot keep a result from the agent until it has been through Lockgate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_reader: bool,
}

/// What has happened to a call before this pass through the gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallProgress {
    pub is_interrupted: bool,
    /// It passed stage 1, and then waited for the judge or for room to pay the judge.
    #[serde(rename = "was_admitted")]
    pub passed_budget: bool,
    /// From the judge's receipt.
    pub ruling: Option<Ruling>,
}

impl CallProgress {
    fn is_fresh(&self) -> bool {
        *self == Self::default()
    }
}

impl Observed {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn holdings(&self) -> &Holdings {
        static NONE: std::sync::LazyLock<Holdings> = std::sync::LazyLock::new(Holdings::default);
        self.holdings.as_deref().unwrap_or(&NONE)
    }

    /// Stage 2 asks this, and so does the start of an execution.
    pub fn verify_server(&self, run: &FrozenRun, tool: &Tool) -> Result<(), Outcome> {
        if tool.declaration.connection.is_some() {
            let unbound = || {
                let message = format!("the run has no binding for `{}`", tool.name);
                Outcome::deny(Source::Binding, Reason::new("not_bound", message))
            };
            run.binding_of(tool).ok_or_else(unbound)?.verify(self.connection.as_ref())?;
        }
        self.drift.as_deref().map_or(Ok(()), |change| Err(drift(change)))
    }
}

impl FrozenRun {
    /// The name of a member whom the run knows by this id.
    pub fn name_of(&self, member_id: &Name) -> Option<&Name> {
        let owners = self.bindings.iter().filter_map(|binding| binding.owner.as_ref());
        let mut people = owners.chain(self.agent.iter().map(|agent| &agent.user));
        people.find(|person| person.id == *member_id).map(|person| &person.name)
    }

    pub fn binding_of(&self, tool: &Tool) -> Option<&Binding> {
        let connection = tool.declaration.connection.as_ref()?;
        self.bindings.iter().find(|binding| binding.connection == *connection)
    }
}
