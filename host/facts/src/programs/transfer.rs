//! Copies and moves, whose destination may be a file or a directory.

use super::{invoke::Invocation, roles::Role};
use crate::{
    Access,
    analysis::Usage,
    paths::Path,
    shell::{Arg, Kind},
};

impl Invocation<'_, '_, '_> {
    pub fn transfer(&mut self, operands: &[Arg], role: Role) {
        let has_flag = |name: &str| self.arguments.flags.iter().any(|flag| flag == name);
        let (is_exact_target, keeps_parents) = (has_flag("-T"), has_flag("--parents"));
        let into = self.arguments.values.iter().rfind(|(role, _)| *role == Role::Into);
        let (target, sources) = match (into, operands) {
            (Some((_, into)), sources) => (into, sources),
            (None, [sources @ .., last]) => (last, sources),
            (None, []) => return,
        };
        if target.is_glob() || target.kind != Kind::Known {
            self.shell.unknown(target);
        }
        let moves = role == Role::Move;
        let written = Usage {
            follows: !moves && self.usage(Access::Write, false).recursive,
            ..self.usage(Access::Write, moves)
        };
        let taken = if moves { written } else { self.usage(Access::Read, false) };
        if target.text == "/dev/null" && moves {
            self.shell.touch(target, written, &self.scope);
        }
        for source in sources {
            self.shell.touch(source, taken, &self.scope);
            if matches!(source.kind, Kind::Found(_)) {
                self.shell.unknown(source);
            }
        }
        for directory in self.scope.directories.clone() {
            let destination = target.path_from(&directory);
            let is_directory = into.is_some()
                || sources.len() > 1
                || target.text.ends_with('/') && !written.recursive
                || directory.normalised().starts_with(&destination.normalised());
            if is_exact_target || !is_directory {
                self.shell.analysis.path(&destination, written);
            }
            for source in sources {
                if self.shell.analysis.spend(destination.size()) {
                    let path = beneath(&destination, source, keeps_parents);
                    self.shell.analysis.path(&path, written);
                }
            }
        }
    }
}

fn beneath(directory: &Path, source: &Arg, keeps_parents: bool) -> Path {
    let trimmed = source.text.trim_end_matches('/');
    let start = match keeps_parents {
        true => source.text.len() - source.text.trim_start_matches('/').len(),
        false => trimmed.rfind('/').map_or(0, |slash| slash + 1),
    };
    // Copying `a/..` copies what is in it, as `a/.` does.
    if !keeps_parents && &trimmed[start..] == ".." {
        return directory.clone();
    }
    source.after(start).path_from(directory)
}
