use lockgate_runtime::identity;

use crate::RunId;

/// Proof of who is asking. [`Lockgate::authenticate`](crate::Lockgate::authenticate) makes one from a token.
#[derive(Clone, Debug)]
pub struct Caller(pub(crate) identity::Caller);

impl Caller {
    /// Holds every role. It needs no token, since your program holds the database and its keys anyway.
    pub fn admin() -> Self {
        Self(identity::Caller::admin())
    }

    /// The run whose own token this is.
    pub fn own_run(&self) -> Option<&RunId> {
        self.0.own_run()
    }
}
