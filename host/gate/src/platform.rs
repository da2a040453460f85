//! What the caller says about the tools of the platform that its agents run on.

use crate::Tool;

/// The tools and arguments that the permissions stage treats specially, by name. It counts only in
/// a run that has an agent. It is not stored with a run, so a replay must be given the same value.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    /// Every agent may call these tools, whatever its role and its list of tools say.
    pub always_offered: &'static [&'static str],
    /// These tools need a permission to install, but only read, so nobody is asked first.
    pub install_nothing: &'static [&'static str],
    /// The argument in which a call that installs an automation lists that automation's permissions.
    pub automation_permissions_argument: &'static str,
}

impl Platform {
    pub fn always_offers(&self, tool: &Tool) -> bool {
        self.always_offered.contains(&tool.name.as_str())
    }

    /// Whether a person is asked at every call of the tool.
    pub fn asks_first(&self, tool: &Tool) -> bool {
        let declaration = &tool.declaration;
        let installs = declaration.requires.iter().flatten().any(|needed| needed.installs());
        declaration.asks_first || (installs && !self.install_nothing.contains(&tool.name.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Limits, ToolSet};

    #[test]
    fn only_the_names_that_the_caller_gives_are_special() {
        let platform = Platform {
            always_offered: &["done"],
            install_nothing: &["peek", "careful_peek"],
            automation_permissions_argument: "needs",
        };
        let tools = r#"[
            {"name": "done"},
            {"name": "finish"},
            {"name": "peek", "declaration": {"requires": ["install_loops"]}},
            {"name": "careful_peek", "declaration": {"requires": ["install_loops"], "asks_first": true}},
            {"name": "read_loop", "declaration": {"requires": ["install_loops"], "read_only": true}}
        ]"#;
        let tools = ToolSet::parse(tools, &Limits::default()).unwrap();
        for (name, expected) in [
            ("done", (true, false)),
            ("finish", (false, false)),
            ("peek", (false, false)),
            ("careful_peek", (false, true)),
            ("read_loop", (false, true)),
        ] {
            let tool = tools.get(name).unwrap();
            assert_eq!(
                (platform.always_offers(tool), platform.asks_first(tool)),
                expected,
                "{name}"
            );
        }
    }
}
