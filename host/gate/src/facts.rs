//! A call's facts, worked out at most once, and only if a stage or a policy asks.

use std::sync::{Arc, OnceLock};

use lockgate_facts::{Facts, Place, Request};

use crate::{Call, Effort, FrozenRun, Tool, Unfinished};

#[derive(Clone, Debug)]
pub struct CallFacts {
    /// `None` if the tool declares nothing.
    lazy: Option<Arc<Lazy>>,
    effort: Effort,
}

#[derive(Debug)]
struct Lazy {
    request: Request,
    facts: OnceLock<Option<Facts>>,
    json: OnceLock<String>,
}

impl CallFacts {
    pub fn new(run: &FrozenRun, tool: &Tool, call: &Call, effort: Effort) -> Self {
        let lazy = tool.declaration.touches.as_ref().map(|touches| {
            let place = Place {
                workspace: run.workspace.clone(),
                home: run.home.clone(),
                secrets: run.secrets.clone(),
                protected: run.protected.clone(),
            };
            let site = call.site.clone().unwrap_or_default();
            let request = Request::new(touches, call.arguments.value(), place, site);
            Arc::new(Lazy { request, facts: OnceLock::new(), json: OnceLock::new() })
        });
        Self { lazy, effort }
    }

    pub fn get(&self) -> Result<&Facts, Unfinished> {
        static NONE: OnceLock<Facts> = OnceLock::new();
        let Some(lazy) = &self.lazy else { return Ok(NONE.get_or_init(Facts::default)) };
        let facts = lazy.facts.get_or_init(|| match self.effort {
            Effort::Quick => lazy.request.quick_facts(),
            Effort::Full => Some(lazy.request.facts()),
        });
        facts.as_ref().ok_or(Unfinished::NeedsFullEffort)
    }

    /// As policies get them.
    pub fn json(&self) -> Result<&str, Unfinished> {
        static NONE: OnceLock<String> = OnceLock::new();
        let (facts, json) = (self.get()?, self.lazy.as_ref().map_or(&NONE, |lazy| &lazy.json));
        Ok(json.get_or_init(|| serde_json::to_string(facts).unwrap_or_default()))
    }

    /// The JSON, if the tool declares anything and anyone asked.
    pub(crate) fn used(&self) -> Option<String> {
        self.lazy.as_ref()?.facts.get()?;
        self.json().ok().map(Into::into)
    }
}
