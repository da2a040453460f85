use lockgate_gate::Name;

const PROBLEM_BYTES_MAX: usize = 4_000;

/// A bundle's files cannot be read, or do not make a bundle.
#[derive(Debug, thiserror::Error)]
#[error("{location}: {problem}")]
pub struct BundleError {
    /// The file, and the line if there is one.
    location: String,
    problem: String,
    pub(crate) is_from_a_registry: bool,
}

/// A module cannot serve as a policy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("policy `{policy}` of bundle `{bundle}` {problem}")]
pub struct LoadError {
    bundle: Name,
    policy: Name,
    problem: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the policy engine cannot start: {0}")]
pub struct EngineError(pub(crate) String);

impl LoadError {
    pub(crate) fn new(bundle: &Name, policy: &Name, mut problem: String) -> Self {
        problem.truncate(problem.floor_char_boundary(PROBLEM_BYTES_MAX));
        Self { bundle: bundle.clone(), policy: policy.clone(), problem }
    }
}

impl BundleError {
    pub(crate) fn new(location: impl ToString, problem: impl ToString) -> Self {
        Self {
            location: location.to_string(),
            problem: problem.to_string(),
            is_from_a_registry: false,
        }
    }

    /// Whether a module could not be fetched, which may work later with the same files.
    pub fn is_from_a_registry(&self) -> bool {
        self.is_from_a_registry
    }
}
