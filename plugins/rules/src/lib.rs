//! `builtin:rules`: a policy whose settings are YAML rules. `docs/rules.md` describes them.

mod amount;
mod case;
mod clock;
mod commands;
mod conditions;
mod counters;
mod describe;
mod lint;
mod literal;
mod logic;
mod paths;
mod permissions;
mod remember;
mod rule;
mod spelling;
#[cfg(test)]
mod tests;
mod tools;
mod value;

use std::{cell::Cell, fmt};

use lockgate_policy::{
    Call, Configure, Context, Description, Fallback, File, Policy, Result, Verdict,
};
use lockgate_yaml as yaml;

use crate::{
    case::Case,
    clock::Zone,
    conditions::Surroundings,
    counters::{Booking, Definition},
    rule::{Answer, Kind, Rule},
    yaml::{Node, Read},
};

const KEYS: [&str; 4] = ["default", "zone", "counters", "rules"];
/// Enough to mend in one sitting.
const PROBLEMS_MAX: usize = 20;

struct Rules {
    rules: Vec<Rule>,
    counters: Vec<Definition>,
    zone: Option<Zone>,
    default: Answer,
    default_line: usize,
    /// The index of the rule that decided the latest call. The default comes after the last.
    reached: Cell<Option<usize>>,
}

impl Configure for Rules {
    fn configure(settings: &[u8]) -> Result<Self> {
        let [file @ File { path: "", .. }] = File::all_in(settings)?[..] else {
            return Err("expected one YAML file as `settings`, and found a directory".into());
        };
        let text = file.text()?;
        let root = yaml::parse(text).map_err(|error| spelling::with_remedy(error, text))?;
        let rules = Self::read(&root)?;
        refuse(lint::problems(&rules))?;
        Ok(rules)
    }
}

impl Policy for Rules {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let case = Case::new(call, context, &self.counters)?;
        let verdict = self.verdict(&case);
        for Booking { counter, amount } in case.finish()? {
            context.add_decimal(&counter, &amount)?;
        }
        Ok(verdict)
    }

    fn describe(&self, tools: &str) -> Description {
        describe::describe(self, tools)
    }

    fn reached(&self) -> Vec<u32> {
        self.reached.get().and_then(|index| index.try_into().ok()).into_iter().collect()
    }
}

impl Rules {
    fn read(root: &Node) -> Result<Self> {
        let fields = root.fields(&KEYS)?;
        let zone = fields.get("zone", Zone::read)?;
        let counters = fields.get("counters", Node::entries)?.unwrap_or_default();
        let counters = read_all(counters, |entry| Definition::read(entry, zone.as_ref()))?;
        let list = fields.require("rules")?;
        if !list.is_list() {
            return Err(list.expected("a list of rules").into());
        }
        let file = Surroundings {
            counters: &counters,
            counter_indexes: &inserted(counters.iter().map(|counter| &*counter.name).zip(0..)),
            zone: zone.as_ref(),
            names_tool: false,
        };
        let default = fields.get("default", Answer::read_default)?;
        Ok(Self {
            rules: read_all(list.items(), |node| Rule::read(node, file))?,
            default: default.unwrap_or(Answer::no_rule(Kind::Deny)),
            default_line: fields.node("default").unwrap_or(root).line(),
            reached: Cell::default(),
            counters,
            zone,
        })
    }

    /// Each rule with its index, in the order that they are tried: those that deny come first.
    fn by_precedence(&self) -> impl Iterator<Item = (usize, &Rule)> {
        let of_kind = |denies| {
            let rules = self.rules.iter().enumerate();
            rules.filter(move |(_, rule)| (rule.answer.kind == Kind::Deny) == denies)
        };
        of_kind(true).chain(of_kind(false))
    }

    fn verdict(&self, case: &Case<'_, '_>) -> Verdict {
        let mut kept_from_allowing = None;
        for (index, Rule { conditions, answer }) in self.by_precedence() {
            self.reached.set(Some(index));
            if answer.kind == Kind::Allow {
                if conditions.hold_throughout(case) {
                    return Verdict::Allow;
                }
                kept_from_allowing = case.doubt.take().or(kept_from_allowing);
            } else if let Some(subject) = conditions.hold_somewhere(case) {
                let doubt = case.doubt.take().or(kept_from_allowing);
                let whole = answer.fallback == Fallback::Allow && conditions.hold_throughout(case);
                return self.with_offer(answer, answer.verdict(&subject, doubt, whole), case);
            }
            case.doubt.set(None);
        }
        self.reached.set(Some(self.rules.len()));
        match (&case.facts.opaque, self.default.kind) {
            (None, _) => {
                let verdict = self.default.verdict("", kept_from_allowing, true);
                self.with_offer(&self.default, verdict, case)
            }
            (Some(why), Kind::Allow) => {
                Verdict::ask("opaque", format!("what this call does cannot be known: {why}"))
            }
            (Some(why), _) => self.default.verdict(why, kept_from_allowing, false),
        }
    }

    fn with_offer(&self, answer: &Answer, verdict: Verdict, case: &Case<'_, '_>) -> Verdict {
        match verdict {
            Verdict::RequireApproval(approval) if answer.remember => {
                approval.remember(remember::offer(&self.rules, case).unwrap_or_default()).into()
            }
            _ => verdict,
        }
    }
}

/// Reads on after a mistake, so that one attempt shows several.
fn read_all<S, T>(sources: &[S], read: impl Fn(&S) -> Read<T>) -> Result<Vec<T>, Refusal> {
    let (mut items, mut problems) = (Vec::with_capacity(sources.len()), Vec::new());
    for source in sources {
        match read(source) {
            Ok(item) => items.push(item),
            Err(problem) if problems.contains(&problem) => {}
            Err(_) if problems.len() == PROBLEMS_MAX => break,
            Err(problem) => problems.push(problem),
        }
    }
    refuse(problems).map(|()| items)
}

/// Collecting a map or a set would compile a sort for its type, and each adds 10 KB to the module.
fn inserted<T, C: Default + Extend<T>>(items: impl IntoIterator<Item = T>) -> C {
    let mut collection = C::default();
    collection.extend(items);
    collection
}

/// The mistakes in a file. Each is shown on a line of its own.
#[derive(Debug)]
struct Refusal(Vec<yaml::Error>);

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Refusal {}

fn refuse(mut problems: Vec<yaml::Error>) -> Result<(), Refusal> {
    problems.truncate(PROBLEMS_MAX);
    if problems.is_empty() { Ok(()) } else { Err(Refusal(problems)) }
}

lockgate_policy::export!(Rules);
