use std::panic;

use serde::Deserialize;

use crate::{
    Call, Configure, Context, Description, Policy, Result, Verdict,
    description::{Location, Named, Read},
    shape,
};

/// A [`Policy`] with a handler for each tool. Lockgate holds the tools' names, and the fields of
/// each handler's arguments, against the bundle's `tools.json`.
pub trait ToolPolicy: Configure {
    /// Names each tool. It runs for every call, so leave all other work to the handlers.
    fn tools(&self, tools: &mut Tools);

    /// Evaluates a call to any other tool.
    fn otherwise(&self, call: &Call, _context: &mut Context) -> Result<Verdict> {
        Ok(Verdict::deny("no_rule", format!("no rule covers `{}`", call.tool())))
    }
}

impl<P: ToolPolicy> Policy for P {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let mut verdict = None;
        let purpose =
            Purpose::Evaluate { call, context: Context(context.0), verdict: &mut verdict };
        self.tools(&mut Tools(purpose));
        verdict.unwrap_or_else(|| self.otherwise(call, context))
    }

    fn describe(&self, _tools: &str) -> Description {
        let mut description = Description::default();
        self.tools(&mut Tools(Purpose::Describe(&mut description)));
        description
    }
}

/// Where a [`ToolPolicy`] names its tools.
pub struct Tools<'a>(Purpose<'a>);

/// One listing serves both, so that what a policy declares is what it does.
enum Purpose<'a> {
    Evaluate { call: &'a Call, context: Context<'a>, verdict: &'a mut Option<Result<Verdict>> },
    Describe(&'a mut Description),
}

impl<'a> Tools<'a> {
    /// Evaluates `tool` by its arguments, as a type that serde can read. Name only the fields that
    /// you need.
    #[track_caller]
    pub fn on<A: Deserialize<'a>>(
        &mut self,
        tool: &str,
        handler: impl FnOnce(A, &mut Context) -> Result<Verdict>,
    ) {
        match &mut self.0 {
            Purpose::Describe(description) => declare(description, tool, shape::reads_of::<A>()),
            Purpose::Evaluate { call, context, verdict } => {
                if call.tool() == tool && verdict.is_none() {
                    **verdict = Some(call.arguments().and_then(|given| handler(given, context)));
                }
            }
        }
    }

    /// Gives `tool` a verdict that does not depend on its arguments.
    #[track_caller]
    pub fn always(&mut self, tool: &str, answer: impl FnOnce() -> Verdict) {
        match &mut self.0 {
            Purpose::Describe(description) => declare(description, tool, Vec::new()),
            Purpose::Evaluate { call, verdict, .. } => {
                if call.tool() == tool && verdict.is_none() {
                    **verdict = Some(Ok(answer()));
                }
            }
        }
    }

    #[track_caller]
    pub fn allow(&mut self, tool: &str) {
        self.always(tool, || Verdict::Allow);
    }
}

#[track_caller]
fn declare(description: &mut Description, tool: &str, reads: Vec<Read>) {
    let caller = panic::Location::caller();
    // Cargo names a file from the workspace's root, and a bundle is the crate's directory.
    let file = caller.file().rfind("/src/").map_or(caller.file(), |at| &caller.file()[at + 1..]);
    let location = Location { file: file.into(), line: caller.line() as usize };
    let problem = if tool.ends_with('*') {
        Some("is no tool's name; evaluate a family of tools in `otherwise`")
    } else {
        let is_repeated = description.tools.iter().any(|named| named.name == tool);
        is_repeated.then_some("has a handler already, so this one would never run")
    };
    if let Some(problem) = problem {
        description.problems.push(Named { name: format!("`{tool}` {problem}"), location });
        return;
    }
    let of_tool = |read| Read { tools: vec![tool.into()], location: location.clone(), ..read };
    description.reads.extend(reads.into_iter().map(of_tool));
    description.tools.push(Named { name: tool.into(), location });
}
