//! Reads a component's core modules as one program, following how it instantiates them.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use wasmparser::{
    CanonicalFunction, ComponentAlias, ConstExpr, Data, DataKind, Element, ElementKind,
    ExternalKind, FuncType, FunctionBody, Instance, KnownCustom, MemoryType, Name, Operator,
    Parser, Payload, TableType, TypeRef,
};

/// Two small modules share a table of this name, through which the others call the host.
const HOST_TABLE: &str = "$imports";

#[derive(Default)]
pub struct Program<'a> {
    pub libraries: Vec<Library<'a>>,
    pub types: Vec<FuncType>,
    pub functions: Vec<Function<'a>>,
    /// The value that each starts with.
    pub globals: Vec<i32>,
    pub tables: Vec<TableType>,
    pub memories: Vec<MemoryType>,
    /// The functions that the libraries export.
    pub symbols: HashMap<&'a str, usize>,
    host_functions: HashMap<(&'a str, &'a str), usize>,
}

/// One core module. Its lists map its own indexes to those of the program.
#[derive(Default)]
pub struct Library<'a> {
    pub first_type: u32,
    pub functions: Vec<usize>,
    pub globals: Vec<usize>,
    pub elements: Vec<Element<'a>>,
    pub data: Vec<Data<'a>>,
}

pub struct Function<'a> {
    pub ty: u32,
    pub name: Option<&'a str>,
    pub code: Code<'a>,
}

pub enum Code<'a> {
    Host { interface: &'a str, name: &'a str },
    Own { library: usize, body: FunctionBody<'a> },
}

/// An instance's functions and globals, each with its index in the program.
type Exports<'a> = HashMap<&'a str, usize>;

/// A component's core functions and globals. A function of the host has no index in the program.
#[derive(Default)]
struct Items {
    functions: Vec<Option<usize>>,
    globals: Vec<Option<usize>>,
}

impl Items {
    fn of(&mut self, kind: ExternalKind) -> Option<&mut Vec<Option<usize>>> {
        match kind {
            ExternalKind::Func => Some(&mut self.functions),
            ExternalKind::Global => Some(&mut self.globals),
            _ => None,
        }
    }
}

impl<'a> Program<'a> {
    /// The component must be valid.
    pub fn read(component: &'a [u8]) -> Result<Self> {
        let (mut program, mut items) = (Self::default(), Items::default());
        let (mut modules, mut instances) = (Vec::new(), Vec::<Exports>::new());
        let mut depth = 0;
        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                _ if depth > 1 => {}
                Payload::ModuleSection { unchecked_range, .. } => {
                    modules.push(&component[unchecked_range]);
                }
                Payload::ComponentCanonicalSection(functions) => {
                    for function in functions {
                        if !matches!(function?, CanonicalFunction::Lift { .. }) {
                            items.functions.push(None);
                        }
                    }
                }
                Payload::ComponentAliasSection(aliases) => {
                    for alias in aliases {
                        if let ComponentAlias::CoreInstanceExport { kind, instance_index, name } =
                            alias?
                            && let Some(items) = items.of(kind)
                        {
                            items.push(instances[instance_index as usize].get(name).copied());
                        }
                    }
                }
                Payload::InstanceSection(section) => {
                    for instance in section {
                        let exports = match instance? {
                            Instance::FromExports(exports) => exports
                                .iter()
                                .filter_map(|it| {
                                    Some((it.name, items.of(it.kind)?[it.index as usize]?))
                                })
                                .collect(),
                            Instance::Instantiate { module_index, args } => {
                                let given =
                                    args.iter().map(|it| (it.name, &instances[it.index as usize]));
                                program.add(modules[module_index as usize], &given.collect())?
                            }
                        };
                        instances.push(exports);
                    }
                }
                _ => {}
            }
        }
        Ok(program)
    }

    /// The value of a global or of a segment's offset, which is often relative to a library's base.
    pub fn evaluate(&self, library: &Library, expression: &ConstExpr) -> Result<i32> {
        let mut sum = 0_i32;
        for operator in expression.get_operators_reader() {
            sum = sum.wrapping_add(match operator? {
                Operator::I32Const { value } => value,
                Operator::GlobalGet { global_index } => {
                    self.globals[library.globals[global_index as usize]]
                }
                Operator::I32Add | Operator::End => 0,
                other => bail!("a constant is not a sum of 32-bit numbers: {other:?}"),
            });
        }
        Ok(sum)
    }

    fn add(&mut self, module: &'a [u8], given: &HashMap<&str, &Exports>) -> Result<Exports<'a>> {
        let payloads = Parser::new(0).parse_all(module).collect::<Result<Vec<_>, _>>()?;
        let mut exports = Exports::new();
        if payloads.iter().any(names_host_table) {
            return Ok(exports);
        }
        let mut library =
            Library { first_type: self.types.len().try_into()?, ..Library::default() };
        let mut types = Vec::new();
        let mut bodies = payloads.iter().filter_map(|payload| match payload {
            Payload::CodeSectionEntry(body) => Some(body.clone()),
            _ => None,
        });
        for payload in &payloads {
            match payload {
                Payload::TypeSection(section) => {
                    types =
                        section.clone().into_iter_err_on_gc_types().collect::<Result<_, _>>()?;
                }
                Payload::ImportSection(section) => {
                    for import in section.clone().into_imports() {
                        self.import(&mut library, &import?, given)?;
                    }
                }
                Payload::FunctionSection(section) => {
                    for (ty, body) in section.clone().into_iter().zip(&mut bodies) {
                        let code = Code::Own { library: self.libraries.len(), body };
                        library.functions.push(self.functions.len());
                        let ty = library.first_type + ty?;
                        self.functions.push(Function { ty, name: None, code });
                    }
                }
                Payload::TableSection(section) => {
                    for table in section.clone() {
                        self.tables.push(table?.ty);
                    }
                }
                Payload::MemorySection(section) => {
                    for memory in section.clone() {
                        self.memories.push(memory?);
                    }
                }
                Payload::GlobalSection(section) => {
                    for global in section.clone() {
                        let value = self.evaluate(&library, &global?.init_expr)?;
                        library.globals.push(self.globals.len());
                        self.globals.push(value);
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section.clone() {
                        let export = export?;
                        let index = export.index as usize;
                        if export.kind == ExternalKind::Func {
                            exports.insert(export.name, library.functions[index]);
                            self.symbols.insert(export.name, library.functions[index]);
                        } else if export.kind == ExternalKind::Global {
                            exports.insert(export.name, library.globals[index]);
                        }
                    }
                }
                Payload::ElementSection(section) => {
                    library.elements = section.clone().into_iter().collect::<Result<_, _>>()?;
                }
                Payload::DataSection(section) => {
                    library.data = section.clone().into_iter().collect::<Result<_, _>>()?;
                }
                Payload::CustomSection(section) => {
                    self.name_functions(&library, section.as_known())?
                }
                Payload::StartSection { .. } => bail!("a library has not been started"),
                Payload::TagSection(_) => bail!("a library uses exceptions"),
                _ => {}
            }
        }
        // Code refers to passive segments by their indexes, which are not renumbered.
        let has_passive = library.data.iter().any(|it| matches!(it.kind, DataKind::Passive))
            || library.elements.iter().any(|it| matches!(it.kind, ElementKind::Passive));
        ensure!(!has_passive, "a library has a passive segment");
        self.types.extend(types);
        self.libraries.push(library);
        Ok(exports)
    }

    fn import(
        &mut self,
        library: &mut Library,
        import: &wasmparser::Import<'a>,
        given: &HashMap<&str, &Exports>,
    ) -> Result<()> {
        let (interface, name) = (import.module, import.name);
        let linked = given.get(interface).and_then(|exports| exports.get(name)).copied();
        match import.ty {
            TypeRef::Func(ty) => library.functions.push(linked.unwrap_or_else(|| {
                *self.host_functions.entry((interface, name)).or_insert_with(|| {
                    let (ty, code) = (library.first_type + ty, Code::Host { interface, name });
                    self.functions.push(Function { ty, name: None, code });
                    self.functions.len() - 1
                })
            })),
            TypeRef::Global(_) => {
                library.globals.push(linked.with_context(|| format!("no global `{name}`"))?);
            }
            TypeRef::Memory(_) | TypeRef::Table(_) => {}
            _ => bail!("`{name}` is of a kind that cannot be linked"),
        }
        Ok(())
    }

    /// The stack of a trap shows these names.
    fn name_functions(&mut self, library: &Library, section: KnownCustom<'a>) -> Result<()> {
        let KnownCustom::Name(section) = section else { return Ok(()) };
        for names in section {
            let Name::Function(names) = names? else { continue };
            for naming in names {
                let naming = naming?;
                if let Some(index) = library.functions.get(naming.index as usize) {
                    self.functions[*index].name.get_or_insert(naming.name);
                }
            }
        }
        Ok(())
    }
}

fn names_host_table(payload: &Payload) -> bool {
    match payload {
        Payload::ImportSection(imports) => {
            imports.clone().into_imports().flatten().any(|import| import.name == HOST_TABLE)
        }
        Payload::ExportSection(exports) => {
            exports.clone().into_iter().flatten().any(|export| export.name == HOST_TABLE)
        }
        _ => false,
    }
}
