use serde::{Deserialize, Serialize};

/// Where the run stands before this call.
///
/// The marks are `outside_content`, `your_data` and `acts_outside`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permissions {
    /// The permissions that it holds.
    pub held: Vec<String>,
    /// The marks of all that it holds.
    pub marks: Vec<String>,
    /// The permissions that it has really used so far.
    pub used: Vec<String>,
    /// The marks that it has really exercised so far.
    pub exercised: Vec<String>,
    /// The permissions that this call's tool requires.
    pub required: Vec<String>,
}
