use lockgate_gate::Name;

/// A bundle's files cannot be read, or do not make a bundle.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct BundleError {
    /// The file, and the line if there is one.
    place: String,
    problem: String,
    pub(crate) is_from_a_registry: bool,
}

/// A module cannot serve as a policy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("policy `{policy}` of bundle `{bundle}` {problem}")]
pub struct LoadError {
    pub(crate) bundle: Name,
    pub(crate) policy: Name,
    pub(crate) problem: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the policy engine cannot start: {0}")]
pub struct EngineError(pub(crate) String);

impl BundleError {
    pub(crate) fn new(place: impl ToString, problem: impl ToString) -> Self {
        Self { place: place.to_string(), problem: problem.to_string(), is_from_a_registry: false }
    }

    /// Whether a module could not be fetched, which may work later with the same files.
    pub fn is_from_a_registry(&self) -> bool {
        self.is_from_a_registry
    }
}
