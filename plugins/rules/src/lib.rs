//! `builtin:rules`: a policy whose settings are YAML rules. `docs/rules.md` describes them.

mod amount;
mod case;
mod choices;
mod clock;
mod commands;
mod conditions;
mod counters;
mod describe;
mod earlier;
mod expression;
#[cfg(target_arch = "wasm32")]
mod heap;
mod index;
mod inquiry;
mod lint;
mod literal;
mod logic;
mod needs;
mod origin;
mod paths;
mod patterns;
mod permissions;
mod precedence;
mod remember;
mod results;
mod rule;
mod spelling;
mod table;
#[cfg(test)]
mod tests;
mod tools;
mod value;

use std::{
    cell::{Cell, RefCell},
    fmt,
};

use lockgate_policy::{
    Call, Configure, Context, Description, Fallback, File, Needs, Policy, Result, ResultVerdict,
    Verdict,
};
use lockgate_yaml as yaml;

use crate::{
    case::Case,
    clock::Zone,
    conditions::{Conditions, Surroundings},
    counters::{Booking, Definition},
    index::{Index, Subject},
    logic::Maybe,
    precedence::Precedence,
    results::ResultRule,
    rule::{Answer, Kind, Rule},
    yaml::{Node, Read},
};

const KEYS: [&str; 5] = ["default", "zone", "counters", "rules", "results"];
/// Enough to mend in one sitting.
const PROBLEMS_MAX: usize = 20;

struct Rules {
    rules: Vec<Rule>,
    precedence: Precedence,
    results: Vec<ResultRule>,
    results_by_call: Index,
    counters: Vec<Definition>,
    counters_by_tool: Index,
    zone: Option<Zone>,
    default: Answer,
    default_line: usize,
    /// The branch that decided the latest call. The rules come first, then those for results, and
    /// then the default.
    reached: Cell<Option<usize>>,
    /// The indexes of the rules that applied to the latest result.
    reached_results: RefCell<Vec<usize>>,
}

impl Configure for Rules {
    fn configure(settings: &[u8]) -> Result<Self> {
        let [file @ File { path: "", .. }] = File::all_in(settings)?[..] else {
            return Err("expected one YAML file as `settings`, and found a directory".into());
        };
        let text = file.text()?;
        let root = yaml::parse(text).map_err(|error| spelling::with_remedy(error, text))?;
        // This keeps the rules, which last, apart from the tree, which does not.
        #[cfg(target_arch = "wasm32")]
        heap::fill_small_holes();
        let rules = Self::read(&root)?;
        drop(root);
        refuse(lint::problems(&rules))?;
        #[cfg(target_arch = "wasm32")]
        heap::fill_holes();
        Ok(rules)
    }
}

impl Policy for Rules {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let case = Case::new(call, context, &self.counters, &self.counters_by_tool)?;
        self.reached_results.take();
        let verdict = self.verdict(&case);
        for Booking { counter, amount, gives_back } in case.finish()? {
            context.add_decimal(&counter, &amount)?;
            if gives_back {
                context.give_back_on_failure(&counter);
            }
        }
        Ok(verdict)
    }

    fn needs(&self) -> Needs {
        needs::needs(self)
    }

    fn screen_result(&self, call: &Call, context: &mut Context) -> Result<ResultVerdict> {
        let case = Case::new(call, context, &[], &Index::default())?;
        self.reached.set(None);
        let found = self.results_by_call.find(&Subject::Call(&case, Maybe));
        let rules = || found.iter().map(|index| (*index, &self.results[*index]));
        if let Some((index, verdict)) =
            rules().find_map(|(index, rule)| Some((index, rule.withholds(&case)?)))
        {
            self.reached_results.replace(vec![index]);
            return Ok(verdict);
        }
        let redacting = rules().filter(|(_, rule)| rule.redacts(&case));
        let redacting: Vec<_> = redacting.map(|(index, _)| index).collect();
        case.finish()?;
        for rule in redacting.iter().map(|index| &self.results[*index]) {
            rule.selectors.iter().for_each(|selector| context.redact(selector, rule.code));
        }
        self.reached_results.replace(redacting);
        Ok(ResultVerdict::Pass)
    }

    fn describe(&self, tools: &str) -> Description {
        // Pages past the snapshot's end are not restored after later calls.
        #[cfg(target_arch = "wasm32")]
        heap::fill_holes();
        describe::describe(self, tools)
    }

    fn reached(&self) -> Vec<u32> {
        let results = self.reached_results.borrow();
        let branches = results.iter().map(|index| self.rules.len() + index);
        branches.chain(self.reached.get()).filter_map(|index| index.try_into().ok()).collect()
    }
}

impl Rules {
    fn read(root: &Node) -> Result<Self> {
        let fields = root.fields(&KEYS)?;
        let zone = fields.get("zone", Zone::read)?;
        let counters = fields.get("counters", Node::entries)?.unwrap_or_default();
        let counters = read_all(counters, |entry| Definition::read(entry, zone.as_ref()))?;
        match (fields.node("rules"), fields.node("results"), fields.node("default")) {
            (None, Some(results), None) => {
                let problem = "with no `rules`, every call is denied and has no result: \
                               add `default: allow` to screen results only";
                return Err(results.error(problem).into());
            }
            (None, None, _) => return Err(root.error("`rules` is missing").into()),
            _ => {}
        }
        let file = Surroundings {
            counters: &counters,
            counter_indexes: &inserted(counters.iter().map(|counter| &*counter.name).zip(0..)),
            zone: zone.as_ref(),
            names_tool: false,
            keys: &conditions::KEYS,
        };
        let default = fields.get("default", Answer::read_default)?;
        let list = |key| fields.get(key, read_list).map(Option::unwrap_or_default);
        let rules = read_all(list("rules")?, |node| Rule::read(node, file))?;
        let results = read_all(list("results")?, |node| ResultRule::read(node, file))?;
        let default = default.unwrap_or(Answer::no_rule(Kind::Deny));
        Ok(Self {
            precedence: Precedence::new(&rules, list("rules")?, default.remember),
            results_by_call: Index::new((0..results.len()).collect(), &|index| {
                results[index].conditions.requirements(Maybe)
            }),
            counters_by_tool: Index::new((0..counters.len()).collect(), &|index| {
                counters[index].tools.iter().flat_map(|tools| tools.requirements()).collect()
            }),
            rules,
            results,
            default,
            default_line: fields.node("default").unwrap_or(root).line(),
            reached: Cell::default(),
            reached_results: RefCell::default(),
            counters,
            zone,
        })
    }

    fn all_conditions(&self) -> impl Iterator<Item = &Conditions> {
        let of_results = self.results.iter().map(|rule| &rule.conditions);
        self.rules.iter().map(|rule| &rule.conditions).chain(of_results)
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
        let found = self.precedence.to_try(case);
        for (rank, index) in found.iter().copied().enumerate() {
            let Rule { conditions, answer } = &self.rules[index];
            self.reached.set(Some(index));
            if answer.kind == Kind::Allow {
                if conditions.hold_throughout(case) {
                    return Verdict::Allow;
                }
                kept_from_allowing = case.doubt.take().or(kept_from_allowing);
            } else if let Some(subject) = conditions.hold_somewhere(case) {
                let doubt = case.doubt.take().or(kept_from_allowing);
                let findings = case.take_findings();
                let whole = answer.fallback == Fallback::Allow && conditions.hold_throughout(case);
                if answer.kind == Kind::Ask {
                    self.ask_origins_after(index, case);
                }
                let verdict = answer.verdict(&subject, &findings, doubt, whole);
                return self.with_offer(answer, verdict, &found[rank..], case);
            }
            case.doubt.set(None);
        }
        self.reached.set(Some(self.rules.len() + self.results.len()));
        let findings = case.take_findings();
        match (&case.facts.opaque, self.default.kind) {
            (None, _) => {
                let verdict = self.default.verdict("", &findings, kept_from_allowing, true);
                self.with_offer(&self.default, verdict, &[], case)
            }
            (Some(why), Kind::Allow) => {
                Verdict::ask("opaque", format!("what this call does cannot be known: {why}"))
            }
            (Some(why), _) => self.default.verdict(why, &findings, kept_from_allowing, false),
        }
    }

    /// An approval settles the later rules too, so the card should show the origins that they test.
    fn ask_origins_after(&self, index: usize, case: &Case<'_, '_>) {
        for later in self.precedence.testing_origins(case).into_iter().filter(|own| *own > index) {
            self.rules[later].conditions.hold_somewhere(case);
        }
    }

    fn with_offer(
        &self,
        answer: &Answer,
        verdict: Verdict,
        untried: &[usize],
        case: &Case<'_, '_>,
    ) -> Verdict {
        match verdict {
            Verdict::RequireApproval(approval) if answer.remember => {
                approval.remember(remember::offer(self, untried, case).unwrap_or_default()).into()
            }
            _ => verdict,
        }
    }
}

fn read_list(node: &Node) -> Read<&[Node]> {
    if node.is_list() { Ok(node.items()) } else { Err(node.expected("a list of rules")) }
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

/// A collected list has room for at least four items, and most of a rule's lists have one.
fn fitted<T>(mut items: Vec<T>) -> Vec<T> {
    items.shrink_to_fit();
    items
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
