use std::panic;

use serde::Deserialize;

use crate::{
    Call, Configure, Context, Description, Needs, Policy, Result, ResultVerdict, Selector, Verdict,
    description::{Location, Named, Read},
    needs, shape,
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
        self.tools(&mut Tools(Purpose::Describe {
            description: &mut description,
            handled: Vec::new(),
        }));
        description
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        self.tools(&mut Tools(Purpose::ListNeeds(&mut needs)));
        needs
    }

    fn screen_result(&self, call: &Call, context: &mut Context) -> Result<ResultVerdict> {
        let mut verdict = None;
        let purpose = Purpose::Screen { call, context: Context(context.0), verdict: &mut verdict };
        self.tools(&mut Tools(purpose));
        verdict.unwrap_or_else(|| Ok(crate::no_result_rule(call)))
    }
}

/// Where a [`ToolPolicy`] names its tools.
pub struct Tools<'a>(Purpose<'a>);

/// One listing serves each of these, so that what a policy declares is what it does.
enum Purpose<'a> {
    Evaluate { call: &'a Call, context: Context<'a>, verdict: &'a mut Option<Result<Verdict>> },
    Screen { call: &'a Call, context: Context<'a>, verdict: &'a mut Option<Result<ResultVerdict>> },
    Describe { description: &'a mut Description, handled: Vec<String> },
    ListNeeds(&'a mut Needs),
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
            Purpose::Describe { description, handled } => {
                declare_handler(description, handled, tool, shape::reads_of::<A>())
            }
            Purpose::Screen { .. } | Purpose::ListNeeds(_) => {}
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
            Purpose::Describe { description, handled } => {
                declare_handler(description, handled, tool, Vec::new())
            }
            Purpose::Screen { .. } | Purpose::ListNeeds(_) => {}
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

    /// Screens the results of `tool`, where a final `*` stands for any ending. The handler is given
    /// the call's arguments, and finds the result in [`Context::result`]. Each handler that covers
    /// the tool runs, until one withholds.
    #[track_caller]
    pub fn on_result<A: Deserialize<'a>>(
        &mut self,
        tool: &str,
        handler: impl FnOnce(A, &mut Context) -> Result<ResultVerdict>,
    ) {
        match &mut self.0 {
            Purpose::Describe { description, .. } => {
                declare(description, tool, shape::reads_of::<A>())
            }
            Purpose::ListNeeds(needs) => needs.results.push(tool.into()),
            Purpose::Screen { call, context, verdict } => {
                let has_passed = matches!(verdict, None | Some(Ok(ResultVerdict::Pass)));
                if has_passed && needs::covers(tool, call.tool()) {
                    **verdict = Some(call.arguments().and_then(|given| handler(given, context)));
                }
            }
            Purpose::Evaluate { .. } => {}
        }
    }

    /// Has runs keep their history, so that handlers may ask about earlier calls and origins.
    pub fn use_history(&mut self) {
        if let Purpose::ListNeeds(needs) = &mut self.0 {
            needs.history = true;
        }
    }

    /// Names a table that a handler reads, so that a bundle which does not declare it is refused.
    pub fn use_table(&mut self, name: &str) {
        if let Purpose::ListNeeds(needs) = &mut self.0 {
            needs.tables.push(name.into());
        }
    }

    /// Names a selector that a handler uses, so that a wrong one refuses the bundle.
    pub fn use_selector(&mut self, selector: &Selector) {
        if let Purpose::ListNeeds(needs) = &mut self.0 {
            needs.selectors.push(selector.clone());
        }
    }
}

#[track_caller]
fn declare_handler(
    description: &mut Description,
    handled: &mut Vec<String>,
    tool: &str,
    reads: Vec<Read>,
) {
    let problem = if tool.ends_with('*') {
        "is no tool's name; evaluate a family of tools in `otherwise`"
    } else if handled.iter().any(|name| name == tool) {
        "has a handler already, so this one would never run"
    } else {
        handled.push(tool.into());
        return declare(description, tool, reads);
    };
    let name = format!("`{tool}` {problem}");
    description.problems.push(Named { name, location: caller_location() });
}

#[track_caller]
fn declare(description: &mut Description, tool: &str, reads: Vec<Read>) {
    let location = caller_location();
    let of_tool = |read| Read { tools: vec![tool.into()], location: location.clone(), ..read };
    description.reads.extend(reads.into_iter().map(of_tool));
    description.tools.push(Named { name: tool.into(), location });
}

#[track_caller]
fn caller_location() -> Location {
    let caller = panic::Location::caller();
    // Cargo names a file from the workspace's root, and a bundle is the crate's directory.
    let file = caller.file().rfind("/src/").map_or(caller.file(), |at| &caller.file()[at + 1..]);
    Location { file: file.into(), line: caller.line() as usize }
}
