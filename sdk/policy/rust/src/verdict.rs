/// The host fails a policy whose message is longer.
const MESSAGE_BYTES_MAX: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No objection. Another policy may still be stricter.
    Allow,
    Deny(Reason),
    RequireApproval(Approval),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    /// 1 to 64 of `a-z0-9_.-`. It reaches the ledger, so it is a constant.
    pub code: &'static str,
    /// For the agent and the approver. It may quote the arguments.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    pub reason: Reason,
    pub reviewer: Reviewer,
    pub approvers: u32,
    pub fallback: Fallback,
    /// The rules that an approver may have remembered. With none, it is asked every time.
    pub remember: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reviewer {
    AnyApprover,
    Group(String),
    /// A model judge first, where the host has one, and otherwise a person.
    Auto,
}

/// What an ask becomes in an autonomous run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Deny,
    Allow,
}

impl Verdict {
    pub fn deny(code: &'static str, message: impl Into<String>) -> Self {
        Self::Deny(Reason::new(code, message))
    }

    /// Asks any approver. An autonomous run is denied. [`Approval`] has the other choices.
    pub fn ask(code: &'static str, message: impl Into<String>) -> Self {
        Approval::new(code, message).into()
    }

    pub fn code(&self) -> Option<&'static str> {
        match self {
            Self::Allow => None,
            Self::Deny(reason) | Self::RequireApproval(Approval { reason, .. }) => {
                Some(reason.code)
            }
        }
    }
}

impl Reason {
    /// Cuts the message to the host's limit, so that quoting a long argument is safe.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MESSAGE_BYTES_MAX {
            message.truncate(message.floor_char_boundary(MESSAGE_BYTES_MAX - '…'.len_utf8()));
            message.push('…');
        }
        Self { code, message }
    }
}

impl Approval {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason: Reason::new(code, message),
            reviewer: Reviewer::AnyApprover,
            approvers: 1,
            fallback: Fallback::Deny,
            remember: Vec::new(),
        }
    }

    pub fn reviewer(self, reviewer: Reviewer) -> Self {
        Self { reviewer, ..self }
    }

    /// How many different people must approve: 1 to 16, and only 1 with [`Reviewer::Auto`].
    pub fn approvers(self, approvers: u32) -> Self {
        Self { approvers, ..self }
    }

    pub fn fallback(self, fallback: Fallback) -> Self {
        Self { fallback, ..self }
    }

    /// Lets an approver have the answer remembered, as up to 16 rules that a person can read, such
    /// as `gh pr view`. Once all of them are remembered for this policy and tool, nobody is asked.
    /// So together they must cover all that is being asked.
    pub fn remember(self, rules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { remember: rules.into_iter().map(Into::into).collect(), ..self }
    }
}

impl From<Approval> for Verdict {
    fn from(approval: Approval) -> Self {
        Self::RequireApproval(approval)
    }
}
