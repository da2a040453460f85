//! Refuses rules that depend on themselves.

use super::Findings;
use crate::ir::{Group, GroupId, Site};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    Open,
    Done,
}

/// The groups, each after those that it uses. A chain of rules may be longer than the stack is
/// deep, so the search keeps its own.
pub fn order(
    groups: &[Group],
    uses: &[Vec<(GroupId, Site)>],
    findings: &mut Findings,
) -> Vec<GroupId> {
    let (mut visits, mut order) = (vec![Visit::NotYet; groups.len()], Vec::new());
    for start in 0..groups.len() {
        if visits[start] != Visit::NotYet {
            continue;
        }
        visits[start] = Visit::Open;
        let mut path = vec![(start, uses[start].iter())];
        while let Some((id, rest)) = path.last_mut() {
            let Some(&(used, site)) = rest.next() else {
                visits[*id] = Visit::Done;
                order.push(*id);
                path.pop();
                continue;
            };
            match visits[used] {
                Visit::NotYet => {
                    visits[used] = Visit::Open;
                    path.push((used, uses[used].iter()));
                }
                Visit::Open => {
                    let cycle = path.iter().map(|(id, _)| *id).skip_while(|id| *id != used);
                    let names: Vec<_> =
                        cycle.chain([used]).map(|id| groups[id].name.as_str()).collect();
                    findings.refuse(
                        site,
                        format!("rules may not be recursive: {}", names.join(" -> ")),
                    );
                }
                Visit::Done => {}
            }
        }
    }
    order
}
