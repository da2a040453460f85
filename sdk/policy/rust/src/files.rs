use crate::Result;

/// No text file starts with this.
const DIRECTORY_HEADER: &[u8] = b"\0lockgate directory 1\n";

/// One file of a policy's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File<'a> {
    /// Within the settings' directory, with `/` between its parts. It is empty if the settings
    /// are this one file.
    pub path: &'a str,
    pub bytes: &'a [u8],
}

impl<'a> File<'a> {
    /// The files of a settings directory in order of path, or else the one settings file.
    pub fn all_in(settings: &'a [u8]) -> Result<Vec<Self>> {
        let Some(mut rest) = settings.strip_prefix(DIRECTORY_HEADER) else {
            return Ok(vec![Self { path: "", bytes: settings }]);
        };
        let mut files = Vec::new();
        while !rest.is_empty() {
            let (file, after) = Self::first_in(rest).ok_or("the settings are damaged")?;
            files.push(file);
            rest = after;
        }
        Ok(files)
    }

    /// The settings that a directory of these files becomes, for a test.
    pub fn directory(files: &[(&str, &str)]) -> Vec<u8> {
        let entries = files.iter().map(|(path, text)| format!("{} {path}\n{text}", text.len()));
        [DIRECTORY_HEADER, entries.collect::<String>().as_bytes()].concat()
    }

    /// The file as UTF-8 text, without a byte-order mark. Settings reach a policy byte for byte,
    /// since the bundle's digest covers them, so a policy reads its text through this.
    pub fn text(&self) -> Result<&'a str> {
        let text = std::str::from_utf8(self.bytes).map_err(|error| {
            let line = self.bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            self.error(line, "not UTF-8 text; save it as UTF-8")
        })?;
        Ok(text.trim_start_matches('\u{feff}'))
    }

    /// In the form that lets Lockgate name the file as the author knows it.
    pub fn error(&self, line: usize, problem: impl std::fmt::Display) -> String {
        match self.path {
            "" => format!("line {line}: {problem}"),
            path => format!("{path}:{line}: {problem}"),
        }
    }

    /// A line with the file's length and path, and then its bytes.
    fn first_in(entries: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let end = entries.iter().position(|byte| *byte == b'\n')?;
        let (length, path) = std::str::from_utf8(&entries[..end]).ok()?.split_once(' ')?;
        let (bytes, rest) = entries[end + 1..].split_at_checked(length.parse().ok()?)?;
        Some((Self { path, bytes }, rest))
    }
}
