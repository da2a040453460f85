//! What a caller can ask to do, and the roles that allow each action.

use lockgate_api::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    RunServer,
    Administer,
    Audit,
    Export,
    Publish,
    ListBundles,
    ReadBundles,
    CreateRun,
    ListRuns,
    SeeOverview,
    ReadRun,
    Call,
    SteerRun,
    PostIntent,
    Interrupt,
    RaiseBudget,
    SeeCards,
    Approve,
    SeeRules,
    ChangeRules,
    SeeConnections,
    OwnConnections,
    ReadDefinitions,
    ListTables,
    ReadTables,
    WriteTables,
}

/// The requests that can be large.
#[derive(Clone, Copy, Debug)]
pub enum Upload {
    Run,
    Profile,
    Capability,
    Connection,
    Definitions,
    Bundle,
}

impl Action {
    /// The roles that allow the action, and the words for it in a refusal.
    pub(super) fn rule(self) -> (&'static [Role], &'static str) {
        use Role::{Approver, Auditor, Client, Owner, Publisher, Requester};
        match self {
            Self::RunServer => (&[], "manage tenants or read metrics"),
            Self::Administer => (&[Owner], "administer the tenant"),
            Self::Audit => (&[Owner, Auditor], "read evidence, settings or the audit log"),
            Self::Export => (&[Owner, Auditor, Approver], "read the log or export runs"),
            Self::Publish => (&[Owner, Publisher], "publish bundles"),
            Self::ListBundles => (&[Owner, Publisher, Auditor, Client], "list bundles"),
            Self::ReadBundles => (&[Owner, Publisher, Auditor], "read bundles or their history"),
            Self::ReadDefinitions => (&[Owner, Publisher, Auditor, Client], "read definitions"),
            Self::ListTables => (&[Owner, Publisher, Auditor], "see tables"),
            Self::ReadTables => (&[Owner, Auditor], "read tables' rows"),
            Self::WriteTables => (&[Owner], "change tables"),
            Self::CreateRun => (&[Owner, Client], "create runs"),
            Self::ListRuns => (&[Owner, Approver, Auditor], "list runs"),
            Self::SeeOverview => (&[Owner, Publisher, Approver, Auditor], "see the overview"),
            Self::ReadRun => (&[Owner, Approver, Auditor, Client], "read runs"),
            Self::Call => (&[Owner, Client], "make calls"),
            Self::SteerRun => (&[Owner, Client], "book usage or end a run"),
            Self::PostIntent => {
                (&[Owner, Requester], "post intent, which takes the `requester` role")
            }
            Self::Interrupt => (&[Owner, Client, Requester], "interrupt a run"),
            Self::RaiseBudget => (&[Owner], "raise a budget"),
            Self::SeeCards => (&[Owner, Approver, Auditor], "see approvals"),
            Self::Approve => (&[Owner, Approver], "decide approvals"),
            Self::SeeRules => (&[Owner, Approver, Auditor], "see remembered rules or suggestions"),
            Self::ChangeRules => (&[Owner, Approver], "add or remove remembered rules"),
            Self::SeeConnections => {
                (&[Owner, Publisher, Approver, Auditor, Client], "see connections")
            }
            Self::OwnConnections => (&[Owner, Publisher, Approver, Client], "change connections"),
        }
    }
}
