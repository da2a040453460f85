//! Indexes the table of programs, so that a hook's short life is not spent on parsing all of it.

use std::{collections::BTreeMap, env, error::Error, fs, path::PathBuf};

use toml::Table;

const DIRECTORY: &str = "data/programs";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Default)]
struct Index {
    /// Each entry's own name, and its JSON.
    entries: Vec<(String, String)>,
    /// Each spelling, and the position of its entry.
    names: BTreeMap<String, usize>,
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={DIRECTORY}");
    let files = fs::read_dir(DIRECTORY)?.map(|entry| Ok(entry?.path()));
    let mut files = files.collect::<Result<Vec<PathBuf>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();

    let mut index = Index::default();
    for file in files {
        let text = fs::read_to_string(&file)?;
        index.read(&text).map_err(|error| format!("{}: {error}", file.display()))?;
    }
    let (entries, names) = (index.entries, Vec::from_iter(index.names));
    let code = format!(
        "static ENTRIES: [(&str, &str); {}] = {entries:?};\n\
         static NAMES: [(&str, usize); {}] = {names:?};\n",
        entries.len(),
        names.len()
    );
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("programs.rs"), code)?)
}

impl Index {
    fn read(&mut self, text: &str) -> Result<()> {
        for (name, mut entry) in toml::from_str::<BTreeMap<String, Table>>(text)? {
            for sibling in take_names(&mut entry, "kin", &name)? {
                self.add(sibling, Vec::new(), serde_json::json!({"like": [name]}).to_string())?;
            }
            let spellings = take_names(&mut entry, "also", &name)?;
            self.add(name, spellings, serde_json::to_string(&entry)?)?;
        }
        Ok(())
    }

    fn add(&mut self, name: String, spellings: Vec<String>, json: String) -> Result<()> {
        for spelling in spellings.into_iter().chain([name.clone()]) {
            if self.names.insert(spelling.clone(), self.entries.len()).is_some() {
                return Err(format!("`{spelling}` is in the table twice").into());
            }
        }
        self.entries.push((name, json));
        Ok(())
    }
}

/// Takes the list under `key` out of the entry. Returns `name` with each of its words in place of the last.
fn take_names(entry: &mut Table, key: &str, name: &str) -> Result<Vec<String>> {
    let Some(list) = entry.remove(key) else { return Ok(Vec::new()) };
    let words: Vec<String> = list.try_into()?;
    let parent = name.rfind(' ').map_or("", |space| &name[..=space]);
    Ok(words.iter().map(|word| format!("{parent}{word}")).collect())
}
