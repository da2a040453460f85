//! What a program does with its arguments. `data/programs` says so for the common ones.

mod arguments;
mod awk;
mod configuration;
mod find;
mod invoke;
mod jq;
mod roles;
mod sed;
mod signature;
mod table;
mod transfer;
mod wrap;

use std::sync::LazyLock;

pub use find::touch_found;
pub use invoke::invoke;

static HARMLESS_VARIABLES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let lines = include_str!("../../data/variables.txt").lines();
    lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect()
});

pub fn is_harmless_variable(name: &str, value: &str) -> bool {
    let is_named = |entry: &&str| match entry.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix) && !name.contains('['),
        None => entry.split_once('=').map_or(*entry == name, |pair| pair == (name, value)),
    };
    // A few of them, such as `TZ`, would take a path.
    HARMLESS_VARIABLES.iter().any(is_named)
        && !value.contains("..")
        && !value.starts_with(['/', ':'])
}
