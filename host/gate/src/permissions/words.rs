//! What the stage says, on a card or to the model.

use super::{
    Answerer, Grant, Mark, MarkOrigin, Marks, NativeAsk, Permission, Question, stage::Check,
};
use crate::{Ask, Name, Reason, Reviewer};

impl Check<'_> {
    /// Builds the ask for a card. It contains no text that the agent wrote.
    pub(super) fn ask(
        &self,
        question: &Question,
        answerer: &Answerer,
        warning: Option<String>,
    ) -> Ask {
        let (agent, role, tool) = (&self.bounds.agent, &self.bounds.role, &self.tool.name);
        let (code, message) = match question {
            Question::Grant(Grant { permission, target }) => {
                let (code, on) = match target {
                    None => ("grant", String::new()),
                    Some(host) if permission.takes_hosts() => {
                        ("host", format!(" on the host {host}"))
                    }
                    Some(name) => ("connection", format!(" on the connection `{name}`")),
                };
                (
                    code,
                    format!(
                        "`{agent}` (role `{role}`) asks to {} (`{permission}`){on}, for the rest of this run",
                        permission.words()
                    ),
                )
            }
            Question::AsksFirst => ("asks_first", format!("`{tool}` asks a person at every call")),
            Question::ActsOutside => (
                "acts_outside",
                format!("`{tool}` acts outside, and will send exactly these arguments"),
            ),
        };
        Ask {
            bundle: Name::constant("lockgate"),
            policy: Name::constant("permissions"),
            reason: Reason::new(code, message),
            reviewer: Reviewer::ANY_APPROVER,
            native: Some(NativeAsk {
                question: question.clone(),
                answered_by: answerer.clone(),
                warning,
            }),
            remember: Vec::new(),
        }
    }

    pub(super) fn beyond(&self, permission: Permission, what: &str) -> Reason {
        let role = &self.bounds.role;
        if permission == Permission::CallEndpoint {
            let message = format!(
                "stopped by the loop: it gives the role `{role}` `{permission}` only for the endpoints that it declared, and not for {what}"
            );
            return Reason::new("loop_endpoints", message);
        }
        let limit = self.bounds.permissions.get(&permission).cloned().unwrap_or_default();
        let within = match (limit.hosts.or(limit.paths), limit.connections) {
            (Some(entries), _) if !entries.is_empty() => format!(" only for {},", listed(&entries)),
            (_, Some(names)) if !names.is_empty() => format!(" only for {},", listed(&names)),
            _ => ",".into(),
        };
        Reason::new(
            "role_limit",
            format!(
                "stopped by the role's limit: `{role}` holds `{permission}`{within} and not for {what}"
            ),
        )
    }
}

pub(super) fn listed<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
}

pub(super) fn warning(subject: &str, origins: &[(MarkOrigin<'_>, Marks)]) -> String {
    format!(
        "{subject} would hold {}. Text from a stranger could then steer it into sending your data away.",
        in_words(origins)
    )
}

/// With the first origin of each mark.
pub(super) fn in_words(origins: &[(MarkOrigin<'_>, Marks)]) -> String {
    let each = Mark::ALL.map(|mark| {
        let from = origins.iter().find(|(_, marks)| marks.has(mark)).map_or(
            String::new(),
            |(origin, _)| match origin {
                MarkOrigin::Permission(permission) => format!("`{permission}`"),
                MarkOrigin::Index(name) => format!("the index `{name}`"),
                MarkOrigin::UntrustedTool(tool) => format!("the output of `{tool}`"),
                MarkOrigin::PublicLoop => "a public loop".into(),
            },
        );
        format!("{} (from {from})", mark.words())
    });
    format!("all three marks: {}", each.join(", "))
}
