//! Links the shared libraries of a component into one core module.
//!
//! Each call instantiates a policy afresh. With separate libraries that means resolving thousands
//! of imports and filling a table of thousands of functions. One module has neither cost, because
//! wasmtime fills a module's own table lazily.

mod program;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
};

use anyhow::{Context, Result, bail};
use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ElementSection, EntityType, ExportKind, ExportSection,
    FunctionSection, GlobalSection, GlobalType, ImportSection, MemorySection, Module, NameMap,
    NameSection, TableSection, TypeSection, ValType,
    reencode::{self, Reencode, RoundtripReencoder},
};
use wasmparser::{ElementItems, Operator};

use self::program::{Code, Library, Program};

/// `exports` has each function's name in the new module, and its name in the libraries. Where
/// several libraries export a name, the last one counts. The libraries must have been started
/// already, and must share one memory and one table.
pub fn core_modules(component: &[u8], exports: &[(&str, &str)]) -> Result<Vec<u8>> {
    let program = Program::read(component)?;
    let mut exported = Vec::new();
    for (name, symbol) in exports {
        let function = program.symbols.get(symbol).with_context(|| format!("no `{symbol}`"))?;
        exported.push((*name, *function));
    }
    let used = Used::find(&program, exported.iter().map(|(_, function)| *function).collect())?;
    encode(&program, &used, &exported)
}

/// What can still run. That leaves out the code that relocated the libraries as they started.
struct Used {
    /// Each function's index in the new module, by its index in the program.
    functions: BTreeMap<usize, u32>,
    /// The others become constants.
    written_globals: BTreeSet<usize>,
}

impl Used {
    fn find(program: &Program, mut waiting: Vec<usize>) -> Result<Self> {
        for library in &program.libraries {
            for element in &library.elements {
                let ElementItems::Functions(items) = element.items.clone() else {
                    bail!("a table is filled from expressions");
                };
                for index in items {
                    waiting.push(library.functions[index? as usize]);
                }
            }
        }
        let (mut reached, mut written_globals) = (BTreeSet::new(), BTreeSet::new());
        while let Some(function) = waiting.pop() {
            let is_new = reached.insert(function);
            let Code::Own { library, body } = &program.functions[function].code else { continue };
            if !is_new {
                continue;
            }
            let library = &program.libraries[*library];
            for operator in body.get_operators_reader()? {
                match operator? {
                    Operator::Call { function_index }
                    | Operator::ReturnCall { function_index }
                    | Operator::RefFunc { function_index } => {
                        waiting.push(library.functions[function_index as usize]);
                    }
                    Operator::GlobalSet { global_index } => {
                        written_globals.insert(library.globals[global_index as usize]);
                    }
                    _ => {}
                }
            }
        }
        // A module's imports come before its own functions.
        let mut ordered = Vec::from_iter(reached);
        ordered.sort_by_key(|index| matches!(program.functions[*index].code, Code::Own { .. }));
        Ok(Self { functions: ordered.into_iter().zip(0..).collect(), written_globals })
    }
}

fn encode(program: &Program, used: &Used, exported: &[(&str, usize)]) -> Result<Vec<u8>> {
    let renumbering = |library| Renumbering { program, used, library };
    let (mut types, mut elements) = (TypeSection::new(), ElementSection::new());
    let mut data = DataSection::new();
    for ty in &program.types {
        types.ty().func_type(&RoundtripReencoder.func_type(ty.clone())?);
    }
    for library in &program.libraries {
        for element in &library.elements {
            renumbering(library).parse_element(&mut elements, element.clone())?;
        }
        for segment in &library.data {
            renumbering(library).parse_data(&mut data, segment.clone())?;
        }
    }

    let (mut imports, mut functions) = (ImportSection::new(), FunctionSection::new());
    let (mut code, mut function_names) = (CodeSection::new(), BTreeMap::new());
    for (index, new_index) in &used.functions {
        let function = &program.functions[*index];
        function_names.extend(function.name.map(|name| (*new_index, name)));
        match &function.code {
            Code::Host { interface, name } => {
                imports.import(interface, name, EntityType::Function(function.ty));
            }
            Code::Own { library, body } => {
                functions.function(function.ty);
                let library = &program.libraries[*library];
                renumbering(library).parse_function_body(&mut code, body.clone())?;
            }
        }
    }

    let (mut globals, mut exports) = (GlobalSection::new(), ExportSection::new());
    for (index, value) in program.globals.iter().enumerate() {
        let mutable = used.written_globals.contains(&index);
        if mutable {
            // Taking a snapshot exports these, which would change the code that they compile to.
            exports.export(&format!("global{index}"), ExportKind::Global, globals.len());
        }
        let ty = GlobalType { val_type: ValType::I32, mutable, shared: false };
        globals.global(ty, &ConstExpr::i32_const(*value));
    }
    exports.export("memory", ExportKind::Memory, 0);
    for (name, function) in exported {
        exports.export(name, ExportKind::Func, used.functions[function]);
    }

    let ([table], [memory]) = (&program.tables[..], &program.memories[..]) else {
        bail!("the libraries do not share one memory and one table");
    };
    let (mut tables, mut memories) = (TableSection::new(), MemorySection::new());
    tables.table(RoundtripReencoder.table_type(*table)?);
    memories.memory(RoundtripReencoder.memory_type(*memory)?);

    let (mut names, mut name_map) = (NameSection::new(), NameMap::new());
    function_names.into_iter().for_each(|(index, name)| name_map.append(index, name));
    names.functions(&name_map);

    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions).section(&tables);
    module.section(&memories).section(&globals).section(&exports).section(&elements);
    module.section(&code).section(&data).section(&names);
    Ok(module.finish())
}

/// Turns one library's indexes into those of the new module.
struct Renumbering<'a> {
    program: &'a Program<'a>,
    used: &'a Used,
    library: &'a Library<'a>,
}

impl Reencode for Renumbering<'_> {
    type Error = Infallible;

    fn type_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.library.first_type + index)
    }

    fn function_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.used.functions[&self.library.functions[index as usize]])
    }

    fn global_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.library.globals[index as usize] as u32)
    }

    /// A segment's offset becomes a number, without which the table would be filled eagerly.
    fn const_expr(&mut self, offset: wasmparser::ConstExpr) -> Result<ConstExpr, reencode::Error> {
        let value = self.program.evaluate(self.library, &offset);
        value.map(ConstExpr::i32_const).map_err(|_| reencode::Error::InvalidConstExpr)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIBRARIES: &str = r#"(component
        (import "now" (func $now (result u32)))
        (core func $now (canon lower (func $now)))
        (core module $main
            (memory (export "memory") 1) (table (export "table") 4 funcref)
            (global (export "base") i32 (i32.const 3))
            (global (export "relocated") (mut i32) (i32.const 7))
            (global (export "counter") (mut i32) (i32.const 0))
            (func (export "run") (result i32) (i32.const 1))
            (data (i32.const 8) "state"))
        (core module $library
            (import "host" "now" (func $now (result i32)))
            (import "env" "run" (func $first (result i32)))
            (import "env" "table" (table 1 funcref))
            (import "env" "counter" (global $counter (mut i32)))
            (import "env" "relocated" (global $relocated (mut i32)))
            (import "env" "base" (global $base i32))
            (global (export "address") i32 (i32.add (global.get $base) (i32.const 5)))
            (func (export "relocate") (global.set $relocated (i32.const 7)))
            (func $count (global.set $counter (call $now)))
            (func (export "run") (result i32) (i32.add (call $first) (global.get $relocated)))
            (elem (global.get $base) func $count))
        (core instance $main (instantiate $main))
        (core instance (instantiate $library
            (with "env" (instance $main)) (with "host" (instance (export "now" (func $now)))))))"#;

    const MERGED: &str = r#"(module
        (type (func (result i32))) (type (func (result i32))) (type (func))
        (import "host" "now" (func $now (type 1)))
        (table 4 funcref) (memory 1)
        (global i32 (i32.const 3)) (global i32 (i32.const 7))
        (global (export "global2") (mut i32) (i32.const 0)) (global i32 (i32.const 8))
        (export "memory" (memory 0)) (export "start" (func 3))
        (elem (i32.const 3) func 2)
        (func (type 0) (i32.const 1))
        (func (type 2) (global.set 2 (call 0)))
        (func (type 1) (i32.add (call 1) (global.get 1)))
        (data (i32.const 8) "state"))"#;

    fn sections(module: &[u8]) -> Vec<(u8, &[u8])> {
        let payloads = wasmparser::Parser::new(0).parse_all(module);
        let sections = payloads.filter_map(|payload| payload.unwrap().as_section());
        sections.filter(|(id, _)| *id != 0).map(|(id, range)| (id, &module[range])).collect()
    }

    #[test]
    fn libraries_become_one_module_without_what_only_started_them() {
        let libraries = wat::parse_str(LIBRARIES).unwrap();
        let merged = core_modules(&libraries, &[("start", "run")]).unwrap();
        assert_eq!(sections(&merged), sections(&wat::parse_str(MERGED).unwrap()));
        let missing = core_modules(&libraries, &[("start", "walk")]).unwrap_err();
        assert_eq!(missing.to_string(), "no `walk`");
    }
}
