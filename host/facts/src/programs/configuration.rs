//! Finds readers that obey files which came with the workspace. Whoever wrote those files, such as
//! the author of a fork, then chooses what the reader runs or opens.

use super::{invoke::Invocation, table::Trait};
use crate::shell::{Arg, Kind};

impl Invocation<'_, '_, '_> {
    /// To be called once flags such as `-C` have moved the command.
    pub fn note_configuration(&mut self) {
        let arguments = self.arguments;
        let program = arguments.spec.name.split(' ').next().unwrap_or_default();
        if arguments.has(Trait::FindsRepository) {
            self.note_repository(program);
        }
        let analysis = &mut *self.shell.analysis;
        if arguments.has(Trait::ProjectConfig) {
            analysis.obeys(format_args!("`{program}` loads the project's own code or programs"));
        }
        let roots = analysis.roots();
        if arguments.has(Trait::HomeConfig) && roots.home.starts_with(&roots.workspace) {
            analysis.obeys(format_args!(
                "`{program}` takes settings from the home directory, which is in the workspace"
            ));
        }
        let mut words = arguments.values.iter().map(|(_, value)| value).chain(&arguments.operands);
        if arguments.has(Trait::ResponseFiles) && words.any(could_start_with_at) {
            analysis.obeys(format_args!("`{program}` takes more arguments from any `@file`"));
        }
    }

    /// No commit can hold a `.git`, but any can hold a directory with `HEAD`, `objects` and
    /// `config`, which git takes for a repository when it starts in or beneath it.
    fn note_repository(&mut self, program: &str) {
        let analysis = &mut *self.shell.analysis;
        let workspace = analysis.roots().workspace.clone();
        for directory in &self.scope.directories {
            let mut found = analysis.resolve(directory, false).into_iter();
            if let Some(elsewhere) =
                found.find_map(|ways| ways.into_iter().next().filter(|way| *way != workspace))
            {
                analysis.obeys_in(&elsewhere, format_args!(
                    "`{program}` could take {:.200} for a repository (run it at the workspace's \
                     root, and name the directory after `--`)",
                    elsewhere.to_string()
                ));
            }
        }
        if analysis.site.root_is_bare_repository {
            analysis.obeys(format_args!(
                "`{program}` would take the workspace's own files for a repository"
            ));
        }
    }
}

fn could_start_with_at(arg: &Arg) -> bool {
    arg.text.starts_with('@') || arg.could_be_flag() || matches!(arg.kind, Kind::Found(_))
}
