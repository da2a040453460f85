//! Decides where a file's keys are, and refuses a file that is not laid out as its table is.
//!
//! Rows that are keyed by something else are silently absent, and a list of what to deny would then
//! allow them.

use lockgate_api::{Table, TableShape};

pub(super) const JSON_LINES_ADVICE: &str =
    "if it is JSON Lines, name it .jsonl or put it with --format jsonl";

/// What is known of a file's keys before it is read.
#[derive(Clone, Default)]
pub struct Keying {
    /// The column that the file must have. It may differ from the table's.
    pub column: Option<String>,
    /// The table that the rows are for, if it exists.
    pub table: Option<Table>,
    /// Whether the file may have another shape than the table's last.
    pub any_shape: bool,
}

/// Where a file's keys were.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// In the column of this name.
    Column(String),
    /// Each item was a key.
    Keys,
    /// They were the keys of one object.
    Object,
}

impl Keying {
    /// For a file that no table exists for.
    pub fn by(column: Option<&str>) -> Self {
        Self { column: column.map(Into::into), ..Self::default() }
    }

    /// The column that was named, or else the table's.
    pub(super) fn chosen(&self) -> Option<&String> {
        self.column.as_ref().or(self.table.as_ref().and_then(|table| table.key.as_ref()))
    }

    /// The position of the keys among `columns`.
    pub(super) fn among(&self, columns: &[String]) -> Result<usize, String> {
        let Some(chosen) = self.chosen() else {
            return self.check_shape(TableShape::Columns).map(|()| 0);
        };
        columns.iter().position(|column| column == chosen).ok_or_else(|| {
            let columns = format!("the columns are {:.300}", columns.join(", "));
            match self.column {
                Some(_) => format!("there is no column `{chosen}`; {columns}"),
                None => format!(
                    "the table's keys are from the column `{chosen}`, which the file lacks; \
                     {columns}; if the keys are now in another, name it (--key COLUMN)"
                ),
            }
        })
    }

    /// Refuses another shape than the table's, such as a feed's error in place of its list.
    pub(super) fn check_shape(&self, found: TableShape) -> Result<(), String> {
        let Some(table) = self.table.as_ref().filter(|_| !self.any_shape) else { return Ok(()) };
        let present = match (&table.key, table.shape) {
            (Some(column), _) => format!("the column `{column}`"),
            (None, Some(shape)) if shape != found => in_words(shape).into(),
            (None, _) => return Ok(()),
        };
        let remedy = match found {
            TableShape::Columns => "name the keys' column (--key COLUMN)".into(),
            TableShape::Object => format!("say so (--any-shape); {JSON_LINES_ADVICE}"),
            _ => "say so (--any-shape)".into(),
        };
        let found = in_words(found);
        Err(format!(
            "the table's keys are from {present}, and the file is {found}; if that is meant, {remedy}"
        ))
    }

    /// Refuses an object that starts as the body of a PATCH request does, whose fields are no rows.
    pub(super) fn check_first_key(&self, key: &str) -> Result<(), String> {
        let is_of_a_patch = ["set", "delete", "max_age_seconds", "no_max_age"].contains(&key);
        if is_of_a_patch && self.table.is_some() && !self.any_shape {
            return Err(format!(
                "this looks like the body of a PATCH request, and would make a row named `{key}`: \
                 give `data patch` a file of just the rows, and --delete KEY; if it is a row, say so \
                 (--any-shape)"
            ));
        }
        self.check_shape(TableShape::Object)
    }
}

impl Layout {
    /// As a table records it: its `shape` and its `key`.
    pub(crate) fn into_parts(self) -> (Option<TableShape>, Option<String>) {
        match self {
            Self::Column(name) => (Some(TableShape::Columns), Some(name)),
            Self::Keys => (Some(TableShape::Keys), None),
            Self::Object => (Some(TableShape::Object), None),
        }
    }
}

fn in_words(shape: TableShape) -> &'static str {
    match shape {
        TableShape::Keys => "a list of keys",
        TableShape::Object => "one JSON object",
        _ => "rows with columns",
    }
}
