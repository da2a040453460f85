//! What the rules read besides the call, so that a run pays for nothing else.

use lockgate_policy::Needs;

use crate::{Rules, value::CheckKind};

pub fn needs(rules: &Rules) -> Needs {
    let mut needs = Needs::default();
    for conditions in rules.all_conditions().filter(|own| own.is_costly) {
        needs.history |= conditions.any(&|own| own.private.is_some() || !own.earlier.is_empty());
        conditions.visit_checks(&mut |check| match &check.kind {
            CheckKind::InTable(table) => add(&mut needs.tables, &table.name),
            CheckKind::Origin(_) | CheckKind::Mentions(_) | CheckKind::Private(_) => {
                needs.history = true;
            }
            _ => {}
        });
    }
    for rule in &rules.results {
        let tools = rule.conditions.tools.first().and_then(|tools| tools.patterns());
        for tool in tools.unwrap_or(vec!["*".into()]) {
            add(&mut needs.results, &tool);
        }
        rule.selectors.iter().for_each(|selector| add(&mut needs.selectors, selector));
    }
    needs
}

fn add<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) {
    if !list.contains(item) {
        list.push(item.clone());
    }
}
