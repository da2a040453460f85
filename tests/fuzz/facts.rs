//! No command may panic, hang or exhaust the analysis, and how long it is given changes no fact.

#![no_main]

use lockgate_facts::{Place, Request, Site};

libfuzzer_sys::fuzz_target!(|command: &str| {
    let mut site = Site::default();
    for (link, target) in [("/w/a", "b/.."), ("/w/b", "/etc"), ("/w/c/d", "..")] {
        site.links.insert(link.into(), target.into());
    }
    let place = Place { workspace: Some("/w".into()), ..Place::default() };
    let request = Request::shell(command, place, site);
    let facts = request.facts();
    assert!(request.quick_facts().is_none_or(|quick| quick == facts));
    let pattern = command.rsplit(' ').next().unwrap_or_default();
    assert_eq!(facts.match_paths(pattern).len(), facts.paths.len());
});
