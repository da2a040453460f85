//! Compiles the tools of a single server, to check or show them before any run attaches it.

use lockgate_api::{Error, Result};
use lockgate_gate::{Limits, ToolSet};
use lockgate_mcp::{Attached, FrozenTools};
use lockgate_runtime::tasks::spawn_blocking;

/// Returns the server's tools as a run would have them.
pub(crate) async fn compile_tools(attached: Attached<'_>, limits: Limits) -> Result<ToolSet> {
    let mut tools = FrozenTools::default();
    tools.attach(attached).map_err(|collision| Error::invalid("tools", collision))?;
    let parse = move || ToolSet::parse(&tools.text(), &limits).inspect(ToolSet::check_schemas);
    let parsed = spawn_blocking(parse);
    parsed.await?.map_err(|error| Error::Invalid(error.to_string().into()))
}
