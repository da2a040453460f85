//! The kinds of thing that a command can do.

use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    Read,
    Write,
    Delete,
    /// Runs code that the call does not show: a script, a build or a test.
    Run,
    /// Runs what another command printed.
    RunInput,
    Network,
    /// Prints environment variables.
    Environment,
    /// Acts as another user.
    Privilege,
    /// Looks at the machine, such as its processes.
    Inspect,
    /// Changes something other than the paths that it names, such as a repository or a process.
    Change,
    /// A glob could expand to a file whose name the program would take for a flag.
    GlobAsFlag,
    /// The program, or one of its flags, is not in the table.
    Unknown,
    /// The caller saw that the call would show a secret file which it does not name.
    ShowsSecret,
    /// The call is to run outside its run's confinement.
    LeavesConfinement,
    /// The call is past a limit of the analysis, so the facts leave part of it out.
    PastLimit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects(u16);

impl Effect {
    const ALL: [Self; 15] = [
        Self::Read,
        Self::Write,
        Self::Delete,
        Self::Run,
        Self::RunInput,
        Self::Network,
        Self::Environment,
        Self::Privilege,
        Self::Inspect,
        Self::Change,
        Self::GlobAsFlag,
        Self::Unknown,
        Self::ShowsSecret,
        Self::LeavesConfinement,
        Self::PastLimit,
    ];

    /// Completes "the call …".
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Delete => "deletes",
            Self::Run | Self::RunInput => "runs code",
            Self::Network => "uses the network",
            Self::Environment => "shows the environment",
            Self::Privilege => "acts as another user",
            Self::Inspect => "looks outside the workspace",
            Self::Change => "changes state",
            Self::GlobAsFlag => "has a glob that could expand to a flag (start it with ./)",
            Self::Unknown => "uses a program or flag that is not known",
            Self::ShowsSecret => "would show a secret",
            Self::LeavesConfinement => "would run outside its confinement",
            Self::PastLimit => "is too large to analyse",
        }
    }
}

impl Effects {
    pub fn has(self, effect: Effect) -> bool {
        self.0 & (1 << effect as u16) != 0
    }

    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Effect> {
        Effect::ALL.into_iter().filter(move |effect| self.has(*effect))
    }

    pub(crate) fn add(&mut self, effect: Effect) {
        self.0 |= 1 << effect as u16;
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Serialize for Effects {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
