//! The closed list of permissions, and the marks that each carries.

use std::{fmt, ops::BitOr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One of three risks. A run with all three could be steered into leaking data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// Brings outside content into the model's context.
    OutsideContent,
    /// Touches your data.
    YourData,
    /// Can send data out, or change something outside.
    ActsOutside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(u8);

const O: u8 = 1 << Mark::OutsideContent as u8;
const D: u8 = 1 << Mark::YourData as u8;
const A: u8 = 1 << Mark::ActsOutside as u8;

macro_rules! permissions {
    ($($name:ident, $marks:expr, $words:literal;)*) => {
        /// Nothing can add to this list.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Permission { $(#[doc = "The agent may"] #[doc = $words] $name,)* }

        impl Permission {
            /// Every permission, in the order in which they are declared.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// An index's own marks can take some away from `search_indexes`.
            #[doc(hidden)]
            pub fn marks(self) -> Marks {
                match self { $(Self::$name => Marks($marks),)* }
            }

            /// Completes "it may …".
            pub fn words(self) -> &'static str {
                match self { $(Self::$name => $words,)* }
            }
        }
    };
}

permissions! {
    ReadWeb, O, "read pages on the web";
    CallEndpoint, O, "call an endpoint that the loop declared";
    ReadOwnResults, O, "read results that it has already received";
    RehearseClaim, O, "try an automation once on the live site, saving nothing";
    ClientNavigate, O, "open a page of the host app for its user";
    ReadWorkspace, O | D, "read files";
    ReadRecords, O | D, "read collections";
    SearchIndexes, O | D, "search document indexes and read from them";
    ReadConnection, O | D, "read from a connected service";
    WriteWorkspace, D, "write files";
    WriteRecords, D, "write to collections";
    InstallAutomations, D, "install jobs that run on their own";
    InstallLoops, D, "install loops";
    InstallTools, D, "install tools";
    InstallAgents, D, "install agents";
    InstallPages, D, "draft a page for members";
    WriteConnection, D | A, "change things in a connected service";
    ServeRecords, D | A, "serve collections to an outside caller";
    SendExternal, A, "send things outside";
    RunCode, A, "run code";
    ClientAct, O | A, "act in the host app as its user";
    Notify, 0, "tell the account's own user";
    SpawnTasks, 0, "start further runs";
}

impl Permission {
    /// No role holds it, and no run outside a loop.
    pub fn belongs_to_loops(self) -> bool {
        matches!(self, Self::SpawnTasks | Self::CallEndpoint) || self.is_client()
    }

    /// Its tools execute in the person's browser.
    pub fn is_client(self) -> bool {
        matches!(self, Self::ClientNavigate | Self::ClientAct)
    }

    /// Whether it is one of the `install_*` permissions.
    pub fn installs(self) -> bool {
        use Permission::{
            InstallAgents, InstallAutomations, InstallLoops, InstallPages, InstallTools,
        };
        matches!(
            self,
            InstallAutomations | InstallLoops | InstallTools | InstallAgents | InstallPages
        )
    }

    /// Whether a role can limit it to certain hosts.
    pub fn takes_hosts(self) -> bool {
        matches!(self, Self::ReadWeb | Self::RehearseClaim | Self::SendExternal)
    }

    /// Whether a role can limit it to certain paths.
    pub fn takes_paths(self) -> bool {
        matches!(self, Self::ReadWorkspace | Self::WriteWorkspace)
    }

    /// Whether a role can limit it to certain connections.
    pub fn takes_connections(self) -> bool {
        matches!(self, Self::ReadConnection | Self::WriteConnection)
    }
}

impl Mark {
    /// The three marks, in the order in which they are declared.
    pub const ALL: [Self; 3] = [Self::OutsideContent, Self::YourData, Self::ActsOutside];

    /// A short label for people, such as "your data".
    pub fn words(self) -> &'static str {
        ["outside content", "your data", "acts outside"][self as usize]
    }

    #[doc(hidden)]
    pub fn when(self, holds: bool) -> Marks {
        Marks(u8::from(holds) << self as u8)
    }
}

impl Marks {
    pub fn has(self, mark: Mark) -> bool {
        self.0 & (1 << mark as u8) != 0
    }

    /// What the Rule of Two forbids.
    pub fn is_all_three(self) -> bool {
        self.0 == O | D | A
    }

    pub fn iter(self) -> impl Iterator<Item = Mark> {
        Mark::ALL.into_iter().filter(move |mark| self.has(*mark))
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Marks> for Marks {
    fn from_iter<I: IntoIterator<Item = Marks>>(all: I) -> Self {
        all.into_iter().fold(Self::default(), BitOr::bitor)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
