//! Sorts a command's arguments into subcommands, flags and operands.

use super::{
    roles::Role,
    table::{self, Flag, Spec, Trait},
};
use crate::{Effect, shell::Arg};

pub struct Arguments {
    /// The table entry of the last subcommand.
    pub spec: &'static Spec,
    pub flags: Vec<String>,
    /// The flags that choose what the command does, with their values.
    pub telling_flags: Vec<String>,
    pub values: Vec<(Role, Arg)>,
    pub operands: Vec<Arg>,
    pub effects: Vec<Effect>,
    pub backup_suffix: Option<String>,
    /// Some operand is a glob that could expand to a flag.
    pub has_wild_operand: bool,
    traits: Vec<Trait>,
    roles: Option<&'static [Role]>,
}

/// Whichever program takes one of these, it loads, writes or skips the file, and does not show it.
const NAMING_FLAGS: [&str; 14] = [
    "--env-file",
    "--envfile",
    "--env_file",
    "--dotenv",
    "--kubeconfig",
    "-var-file",
    "--var-file",
    "--cert",
    "--cacert",
    "--key-file",
    "-keyout",
    "-out",
    "--exclude",
    "--ignore",
];

type Rest<'a> = std::iter::Peekable<std::slice::Iter<'a, Arg>>;

impl Arguments {
    pub fn sort(spec: &'static Spec, args: &[Arg]) -> Self {
        let mut sorted = Self {
            spec,
            flags: Vec::new(),
            telling_flags: Vec::new(),
            values: Vec::new(),
            operands: Vec::new(),
            effects: Vec::new(),
            backup_suffix: None,
            has_wild_operand: false,
            traits: Vec::new(),
            roles: None,
        };
        let (mut rest, mut takes_flags) = (args.iter().peekable(), true);
        while let Some(arg) = rest.next() {
            let subcommand = Some(arg).filter(|arg| sorted.operands.is_empty() && arg.is_exact());
            let subcommand = subcommand.filter(|_| takes_flags && sorted.roles.is_none());
            let name = subcommand.map(|arg| format!("{} {}", sorted.spec.name, arg.text));
            if let Some(inner) = name.and_then(|name| table::spec(&name)) {
                let inherited = [Trait::FindsRepository, Trait::HomeConfig];
                let outer = &sorted.spec.traits;
                sorted.traits.extend(inherited.into_iter().filter(|each| outer.contains(each)));
                sorted.spec = inner;
            } else if sorted.spec.name == "cargo"
                && matches!(&*arg.text, "+stable" | "+beta" | "+nightly")
            {
                sorted.flags.push(arg.text.clone());
            } else if !takes_flags || sorted.has(Trait::Inert) {
                sorted.operands.push(arg.clone());
            } else if arg.text == "--" {
                takes_flags = false;
            } else if arg.text.len() > 1 && arg.text.starts_with('-') {
                sorted.flag(arg, &mut rest);
            } else {
                sorted.has_wild_operand |= arg.could_be_flag();
                sorted.operands.push(arg.clone());
                takes_flags = !sorted.has(Trait::Ordered);
            }
        }
        sorted.effects.extend(&sorted.spec.effects);
        if sorted.has(Trait::Parent) && !sorted.operands.is_empty() && sorted.roles.is_none() {
            sorted.effects.push(Effect::Unknown);
        }
        sorted
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.spec.traits.contains(&wanted) || self.traits.contains(&wanted)
    }

    /// The roles that the operand at `index` and those after it have.
    pub fn roles_from(&self, index: usize) -> &'static [Role] {
        let roles = self.roles.unwrap_or(&self.spec.operands);
        match roles.get(index.min(roles.len().saturating_sub(1))..) {
            Some(roles @ [_, ..]) => roles,
            _ => &[Role::Mention],
        }
    }

    /// What it does when it has no operands, unless a flag has said what its operands are.
    pub fn bare_effects(&self) -> &'static [Effect] {
        if self.roles.is_none() { &self.spec.bare } else { &[] }
    }

    fn flag(&mut self, arg: &Arg, rest: &mut Rest<'_>) {
        let text = arg.text.as_str();
        let (name, value) = match text.find('=') {
            Some(equals) => (&text[..equals], Some(arg.after(equals + 1))),
            None => (text, None),
        };
        let name = match name.strip_prefix('-') {
            Some(single) if self.has(Trait::Worded) && single.starts_with('-') => single,
            _ => name,
        };
        if NAMING_FLAGS.contains(&name) && self.exact(name).is_none() && !self.is_a_reader() {
            let value = value.or_else(|| rest.next_if(|next| !next.text.starts_with('-')).cloned());
            self.values.extend(value.map(|value| (Role::Named, value)));
            self.unknown(name, None);
        } else if self.has(Trait::Numeric) && text[1..].bytes().all(|byte| byte.is_ascii_digit()) {
            self.flags.push(text.into());
        } else if name.starts_with("--") || self.has(Trait::Worded) {
            self.long_flag(name, value, rest);
        } else if let Some(flag) = self.exact(name).filter(|_| name.len() > 2) {
            self.apply(flag, value, rest);
        } else {
            self.bundle(arg, rest);
        }
    }

    fn is_a_reader(&self) -> bool {
        let more = [Effect::Run, Effect::Network, Effect::Unknown];
        !self.spec.effects.iter().any(|effect| more.contains(effect))
    }

    fn long_flag(&mut self, name: &str, value: Option<Arg>, rest: &mut Rest<'_>) {
        if let Some(flag) = self.exact(name) {
            return self.apply(flag, value, rest);
        }
        let begun = |flag: &&Flag| flag.names.iter().any(|full| full.starts_with(name));
        let candidates: Vec<&'static Flag> = self.spec.flags.iter().filter(begun).collect();
        if let ([flag], true) = (candidates.as_slice(), self.has(Trait::Abbreviates)) {
            return self.apply(flag, value, rest);
        }
        // It may yet be short for one of these, and a rule that denies must see that.
        for flag in candidates {
            self.flags.extend(flag.names.iter().cloned());
            self.effects.extend(&flag.effects);
            let grave = [Trait::Opaque, Trait::OneOff];
            self.traits.extend(grave.into_iter().filter(|each| flag.traits.contains(each)));
        }
        self.unknown(name, value);
    }

    fn bundle(&mut self, arg: &Arg, rest: &mut Rest<'_>) {
        for (at, letter) in arg.text.char_indices().skip(1) {
            let (name, end) = (format!("-{letter}"), at + letter.len_utf8());
            let attached = || (end < arg.text.len()).then(|| arg.after(end));
            match self.exact(&name) {
                Some(flag) if flag.values.is_empty() => self.apply(flag, None, rest),
                Some(flag) => return self.apply(flag, attached(), rest),
                None if letter.is_ascii_digit() && self.has(Trait::Numeric) => {}
                None if letter.is_ascii_alphanumeric() && at < 16 => self.unknown(&name, None),
                // No flag looks like this, so it is the value of the last one.
                None => {
                    return self.unknown(&name, Some(arg.after(at + usize::from(letter == '='))));
                }
            }
        }
    }

    fn exact(&self, name: &str) -> Option<&'static Flag> {
        self.spec.flags.iter().find(|flag| flag.names.iter().any(|own| own == name))
    }

    fn apply(&mut self, flag: &'static Flag, attached: Option<Arg>, rest: &mut Rest<'_>) {
        for name in &flag.names {
            if !self.flags.contains(name) {
                self.flags.push(name.clone());
            }
        }
        self.effects.extend(&flag.effects);
        self.traits.extend(flag.traits.iter().filter(|new| !self.has(**new)).collect::<Vec<_>>());
        self.roles = flag.operands.as_deref().or(self.roles);
        let first_value = self.values.len();
        if flag.traits.contains(&Trait::InPlace) && flag.optional {
            // BSD's `sed -i ''`.
            rest.next_if(|next| attached.is_none() && next.text.is_empty() && next.is_exact());
            self.backup_suffix = attached.map(|suffix| suffix.text);
        } else if flag.values.is_empty() {
            self.values.extend(attached.map(|value| (Role::Mention, value)));
        } else {
            let following = rest.take(if flag.optional { 0 } else { usize::MAX });
            let values = attached.into_iter().chain(following.map(|value| {
                self.has_wild_operand |= value.could_be_flag();
                value.clone()
            }));
            self.values.extend(flag.values.iter().copied().zip(values));
        }
        if flag.traits.contains(&Trait::Telling) || flag.values.contains(&Role::Program) {
            let values = self.values[first_value..].iter().map(|(_, value)| value.text.clone());
            self.telling_flags.extend(flag.names.last().cloned().into_iter().chain(values));
        } else if !flag.effects.is_empty() {
            self.telling_flags.extend(flag.names.last().cloned());
        }
    }

    fn unknown(&mut self, name: &str, value: Option<Arg>) {
        if !self.has(Trait::Open) || name.contains(['*', '?', '[']) {
            self.effects.push(Effect::Unknown);
        }
        self.flags.push(name.into());
        self.values.extend(value.map(|value| (Role::Mention, value)));
    }
}
