//! Checks the fields that a new run and a profile share.

use lockgate_api::{Error, NewRun, Result};
use lockgate_gate::{AMOUNT_MAX, Budget};
use serde_json::value::RawValue;

pub(super) const APPROVAL_TIMEOUT_SECONDS_DEFAULT: u64 = 600;
const APPROVAL_TIMEOUT_SECONDS_MAX: u64 = 30 * 86_400;
/// A run's record is kept in memory while the run is busy.
const DESCRIPTION_BYTES_MAX: usize = 16 << 10;

pub fn check_roots(workspace: &Option<String>, home: &Option<String>) -> Result<()> {
    for (field, path) in [("workspace", workspace), ("home", home)] {
        if path.as_ref().is_some_and(|path| !path.starts_with('/')) {
            return Err(Error::invalid(field, "expected an absolute path, starting with /"));
        }
    }
    Ok(())
}

pub fn check_new_run(new: &NewRun) -> Result<()> {
    new.budget.as_ref().map_or(Ok(()), |budget| check_caps(budget, "budget."))?;
    if new
        .approval_timeout_seconds
        .is_some_and(|s| !(1..=APPROVAL_TIMEOUT_SECONDS_MAX).contains(&s))
    {
        let problem = format!("expected 1 to {APPROVAL_TIMEOUT_SECONDS_MAX}");
        return Err(Error::invalid("approval_timeout_seconds", problem));
    }
    check_roots(&new.workspace, &new.home)?;
    let paths = (&new.workspace, &new.home, &new.secrets, &new.protected);
    let described = (&new.attributes, paths, &new.origin);
    if serde_json::to_vec(&described).map_err(Error::damaged)?.len() > DESCRIPTION_BYTES_MAX {
        let problem = format!("together past the size limit of {DESCRIPTION_BYTES_MAX} bytes");
        return Err(Error::invalid("attributes, paths and origin", problem));
    }
    Ok(())
}

/// The run's own tools. They may be left out if it attaches connections or capabilities.
pub(super) fn own_tools(
    given: Option<Box<RawValue>>,
    has_attachments: bool,
) -> Result<Box<RawValue>> {
    match given {
        Some(tools) => Ok(tools),
        None if has_attachments => RawValue::from_string("[]".into()).map_err(Error::damaged),
        None => Err(Error::invalid(
            "tools",
            "is missing: give a tool set (--tools), an agent or a connection",
        )),
    }
}

pub(super) fn check_caps(budget: &Budget, prefix: &str) -> Result<()> {
    match budget.caps().into_iter().find(|(_, cap)| cap.is_some_and(|cap| cap > AMOUNT_MAX)) {
        Some((name, _)) => Err(Error::invalid(
            &format!("{prefix}{name}"),
            format!("past the limit of {AMOUNT_MAX}"),
        )),
        None => Ok(()),
    }
}
