//! A compiled set of modules.

use crate::{
    Error, Location, Value,
    ast::Module,
    compile::{self, Compiled},
    eval,
    index::Indexes,
    ir::{Group, Site},
    tree::Node,
};

/// Modules and data, checked and ready to evaluate.
pub struct Program {
    pub(crate) data: Value,
    pub(crate) tree: Node,
    pub(crate) groups: Vec<Group>,
    /// By group.
    pub(crate) constants: Vec<Option<Constant>>,
    pub(crate) indexes: Indexes,
    /// By site.
    pub(crate) locations: Vec<Location>,
    pub(crate) coverable: Vec<Site>,
}

/// What a group that needs neither input nor the host evaluates to.
pub(crate) struct Constant {
    pub value: Option<Value>,
    pub reached: Vec<Site>,
}

impl Program {
    /// `data` is the base document, an object. The errors are sorted, and there is at least one.
    /// Rules that need neither input nor the host are evaluated here, once.
    pub fn compile(modules: &[Module], data: Value) -> Result<Self, Vec<Error>> {
        let Compiled { mut program, order, searched } = compile::compile(modules, data)?;
        eval::precompute(&mut program, &order, &searched);
        Ok(program)
    }

    /// The first line of each rule head and expression, sorted, those of tests included.
    pub fn coverable(&self) -> Vec<Location> {
        self.locate(&self.coverable)
    }

    pub(crate) fn locate(&self, sites: &[Site]) -> Vec<Location> {
        let mut locations: Vec<_> = sites.iter().map(|site| self.locations[*site]).collect();
        locations.sort_unstable();
        locations.dedup();
        locations
    }
}
