//! Where a policy's files were read from, so that a message names them as their author does.

use std::path::PathBuf;

use lockgate_policy::description::Location;

#[derive(Clone, Debug)]
pub(crate) struct Origin {
    /// The file that a location with no file is in: a built-in's settings, or else the module.
    pub main_file: PathBuf,
    /// The directory that a location's file is within.
    pub dir: PathBuf,
    pub settings: Option<PathBuf>,
}

impl Origin {
    /// `FILE:LINE`, or just the file if the line is not known.
    pub fn show(&self, Location { file, line }: &Location) -> String {
        let path = if file.is_empty() { self.main_file.clone() } else { self.dir.join(file) };
        match line {
            0 => path.display().to_string(),
            line => format!("{}:{line}", path.display()),
        }
    }

    /// A module's refusal, with the file named in each line that starts with `line N:` or `FILE:N:`.
    ///
    /// This has to read the text: in the WIT, a guest's `configure` fails with a string and nothing
    /// else. Only the message depends on it.
    pub fn locate(&self, refusal: &str) -> String {
        let Some(settings) = &self.settings else { return refusal.into() };
        let starts_with_a_line =
            |text: &str| text.split_once(':').is_some_and(|(line, _)| line.parse::<u32>().is_ok());
        let located = refusal.lines().enumerate().map(|(index, text)| {
            match (text.strip_prefix("line "), text.split_once(':')) {
                (Some(rest), _) if starts_with_a_line(rest) => {
                    format!("{}:{rest}", settings.display())
                }
                (_, Some((file, rest))) if file.contains('.') && starts_with_a_line(rest) => {
                    format!("{}:{rest}", self.dir.join(file).display())
                }
                _ if index == 0 => format!("{}: {text}", settings.display()),
                _ => text.into(),
            }
        });
        located.collect::<Vec<_>>().join("\n")
    }
}
