//! The command line only grows.

use std::fs;

use super::releases;
use crate::support::{Output, lockgate};

/// A line for each command, and one for each of its flags.
pub fn listed() -> String {
    let (mut listed, mut commands) = (String::new(), vec![String::new()]);
    while let Some(command) = commands.pop() {
        let args: Vec<_> = command.split_whitespace().chain(["-h"]).collect();
        let help = Output::of(&mut lockgate(&args), "").exits(0);
        let section = |title| {
            let lines = help.lines().skip_while(move |line| *line != title).skip(1);
            // A description that wraps is indented further.
            let entries = lines
                .take_while(|line| !line.is_empty())
                .filter(|line| !line.starts_with("       "));
            entries.filter_map(|line| line.trim_start().split("  ").next())
        };
        listed += &format!("lockgate{command}\n");
        for flag in section("Options:").flat_map(|entry| entry.split([' ', ','])) {
            if flag.starts_with('-') && !["-h", "--help"].contains(&flag) {
                listed += &format!("lockgate{command} {flag}\n");
            }
        }
        let names = section("Commands:").filter(|name| *name != "help");
        commands.extend(names.map(|name| format!("{command} {name}")));
    }
    listed
}

#[test]
fn each_releases_commands_and_flags_are_still_there() {
    let now = listed();
    assert!(now.contains("lockgate bundle shadow report --json\n"), "{now}");
    for release in releases() {
        let then = fs::read_to_string(release.join("commands.txt")).unwrap();
        let gone: Vec<_> =
            then.lines().filter(|then| !now.lines().any(|now| now == *then)).collect();
        assert!(gone.is_empty(), "{gone:?}");
    }
}
