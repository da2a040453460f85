//! From a tool's declaration and a call's arguments, to its facts.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Access, Effect, Facts, Links, Place, Site,
    analysis::{Analysis, Usage},
    paths::{Part, Path},
    shell,
};

/// Several times what the largest command needs to be read once.
const WORK_MAX: usize = 4 << 20;
/// The amount of work that takes about a millisecond.
const QUICK_WORK: usize = 32 << 10;

/// Which of a tool's arguments touch what. Each is named by its keys, joined with dots. A list on
/// the way stands for each of its items.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Touches {
    pub commands: Vec<String>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub deletes: Vec<String>,
    /// Patterns of files to read, at any depth unless they hold a slash.
    pub globs: Vec<String>,
    pub urls: Vec<String>,
    /// Where the others start from.
    pub directory: Option<String>,
    /// The tool reads everything beneath its directory.
    pub recursive: bool,
    /// The tool uses the network, whatever its arguments.
    pub network: bool,
    /// The tool gives the names of what its directory and globs hold, and nothing of their content.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lists: bool,
}

/// All that the facts of one call depend on.
#[derive(Debug)]
pub struct Request {
    /// As in `Touches`, but with the arguments' values in place of their names.
    values: Touches,
    not_text: Option<String>,
    place: Place,
    site: Site,
}

impl Touches {
    /// Each argument that it names.
    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        let lists =
            [&self.commands, &self.reads, &self.writes, &self.deletes, &self.globs, &self.urls];
        lists.into_iter().flatten().chain(&self.directory)
    }
}

impl Request {
    pub fn new(touches: &Touches, arguments: &Value, place: Place, site: Site) -> Self {
        let mut not_text = None;
        let mut values = |names: &[String]| {
            let mut found = Vec::new();
            for name in names {
                if !collect(arguments, &name.split('.').collect::<Vec<_>>(), &mut found) {
                    not_text = Some(name.clone());
                }
            }
            found
        };
        let mut directories = values(touches.directory.as_slice());
        let values = Touches {
            commands: values(&touches.commands),
            reads: values(&touches.reads),
            writes: values(&touches.writes),
            deletes: values(&touches.deletes),
            globs: values(&touches.globs),
            urls: values(&touches.urls),
            directory: directories.pop(),
            ..*touches
        };
        if !directories.is_empty() {
            not_text.clone_from(&touches.directory);
        }
        Self { values, not_text, place, site }
    }

    pub fn shell(command: &str, place: Place, site: Site) -> Self {
        let values = Touches { commands: vec![command.into()], ..Touches::default() };
        Self { values, not_text: None, place, site }
    }

    pub fn facts(&self) -> Facts {
        self.analyse(&self.site, WORK_MAX).0
    }

    /// The same facts, or `None` if they would take more than about a millisecond.
    pub fn quick_facts(&self) -> Option<Facts> {
        let (facts, finished) = self.analyse(&self.site, QUICK_WORK);
        finished.then_some(facts)
    }

    /// Puts to `links` each question that the facts need answered: this is how a caller finds out
    /// what belongs in a site. False if that was past the limit on work.
    pub fn visit(&self, links: &dyn Links) -> bool {
        self.analyse(links, WORK_MAX).1
    }

    fn analyse(&self, links: &dyn Links, work: usize) -> (Facts, bool) {
        let mut analysis = Analysis::new(&self.place, &self.site, links, work);
        let values = &self.values;
        if let Some(name) = &self.not_text {
            analysis.opaque(format_args!("the argument `{name}` is not text"));
        }
        if self.site.incomplete {
            analysis.opaque("its symbolic links could not all be looked at");
        }
        if self.site.leaves_confinement {
            analysis.effect(Effect::LeavesConfinement);
        }
        // The first stands for them all, and gives a denial a file to name.
        if let Some(file) = self.site.secrets.first() {
            analysis.effect(Effect::ShowsSecret);
            analysis.path(&Path::literal(file), Access::Read);
        }
        let mut here = analysis.roots().workspace.clone();
        for directory in self.site.directory.iter().chain(&values.directory) {
            here = named_path(&mut analysis, &here, directory);
        }
        if values.recursive || values.directory.is_some() {
            let (recursive, listed) = (values.recursive, values.lists);
            analysis.path(&here, Usage { recursive, listed, ..Access::Read.into() });
        }
        for (texts, access) in [
            (&values.reads, Access::Read),
            (&values.writes, Access::Write),
            (&values.deletes, Access::Delete),
        ] {
            for text in texts {
                let usage = Usage { recursive: access == Access::Delete, ..access.into() };
                let path = named_path(&mut analysis, &here, text);
                analysis.path(&path, usage);
                // Tools differ on whether `..` comes before or after links, and some trim.
                let tidied = named_path(&mut analysis, &here, text.trim()).normalised();
                if analysis.resolve(&tidied, false) != analysis.resolve(&path, false) {
                    analysis.path(&tidied, usage);
                }
            }
        }
        for glob in &values.globs {
            filter(&mut analysis, &here, glob, values.lists);
        }
        if values.network {
            analysis.effect(Effect::Network);
        }
        values.urls.iter().for_each(|url| analysis.url(url));
        for command in &values.commands {
            shell::analyse(&mut analysis, command, here.clone());
        }
        analysis.finish()
    }
}

/// Whether everything that it found was text.
fn collect(value: &Value, keys: &[&str], found: &mut Vec<String>) -> bool {
    match (value, keys) {
        (Value::Null, _) => true,
        (Value::Array(items), _) => {
            items.iter().filter(|item| !collect(item, keys, found)).count() == 0
        }
        (Value::String(text), []) => {
            found.push(text.clone());
            true
        }
        (Value::Object(fields), [key, rest @ ..]) => {
            fields.get(*key).is_none_or(|inner| collect(inner, rest, found))
        }
        _ => false,
    }
}

fn named_path(analysis: &mut Analysis<'_>, here: &Path, text: &str) -> Path {
    if !analysis.spend(text.len() + here.size()) {
        return here.clone();
    }
    let (base, rest) = base_of(analysis, here, text);
    base.join(rest)
}

fn base_of<'t>(analysis: &mut Analysis<'_>, here: &Path, text: &'t str) -> (Path, &'t str) {
    let has_prefix = text.split_once(":/").is_some_and(|(prefix, _)| !prefix.contains('/'));
    // Some tools decode `%2e`, expand variables, or drop a leading `@`.
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let is_encoded = text.split('%').skip(1).any(is_escape);
    if text.contains(['\\', '\0']) || has_prefix || is_encoded || text.starts_with(['$', '%', '@'])
    {
        analysis.opaque(format_args!("`{text:.80}` is not a plain POSIX path"));
    }
    match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            (analysis.roots().home.clone(), rest.trim_start_matches('/'))
        }
        Some(_) => {
            analysis.opaque(format_args!("`{text:.80}` may be in another user's home"));
            (here.clone(), text)
        }
        None => (here.clone(), text),
    }
}

/// A pattern that a program matches against the files beneath `here`. Some take several in one.
pub(crate) fn filter(analysis: &mut Analysis<'_>, here: &Path, text: &str, listed: bool) {
    let Some(texts) = shell::expand_braces(analysis, text) else { return };
    let texts = texts.iter().flat_map(|text| text.split([' ', ',']));
    for text in texts.filter(|text| !text.is_empty() && !text.starts_with('!')) {
        if text.contains('(') && text.contains('|') {
            analysis.opaque(format_args!("`{text:.80}` is an extended glob"));
        }
        if !analysis.spend(here.size()) {
            return;
        }
        let (base, rest) = base_of(analysis, here, text);
        let base = if text.contains('/') { base } else { base.with(Part::Deep) };
        analysis.filter(&base.join_glob(rest, true, |_| true), listed);
    }
}
