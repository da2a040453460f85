//! WASI 0.2 with nothing behind it, so that stock toolchains' components run and stay pure.

use wasmtime::{
    Result, StoreContextMut,
    component::{
        Component, ComponentType, Linker, LinkerInstance, Lower, Resource, ResourceType, Val,
        WasmList, types::ComponentItem,
    },
};

use crate::sandbox::{Guest, Violation};

const INTERFACES: [(&str, &str); 7] = [
    ("wasi:io", "error poll streams"),
    ("wasi:clocks", "monotonic-clock wall-clock"),
    ("wasi:random", "random insecure insecure-seed"),
    ("wasi:filesystem", "types preopens"),
    ("wasi:http", "types outgoing-handler"),
    (
        "wasi:sockets",
        "network instance-network ip-name-lookup tcp tcp-create-socket udp udp-create-socket",
    ),
    (
        "wasi:cli",
        "environment exit stdin stdout stderr terminal-input terminal-output terminal-stdin \
         terminal-stdout terminal-stderr",
    ),
];

/// Host calls burn no fuel, so they need a limit of their own.
const BYTES_MAX: u64 = 16 << 20;
const HANDLES_MAX: u32 = 10_000;
const OUTPUT_BYTES_KEPT: usize = 64 << 10;

/// All that WASI remembers of a guest.
#[derive(Default)]
pub struct Wasi {
    /// Present if anyone will read it.
    pub output: Option<Vec<u8>>,
    /// A snapshot cannot keep handles.
    pub open_handles: u32,
    random: u64,
    bytes: u64,
}

/// Every resource: none of them has any state.
pub struct Handle;

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub enum StreamError {
    #[component(name = "last-operation-failed")]
    #[expect(dead_code, reason = "part of the type, and never given")]
    Failed(Resource<Handle>),
    #[component(name = "closed")]
    Closed,
}

type Store<'a> = StoreContextMut<'a, Guest>;
type Streamed<T> = Result<(Result<T, StreamError>,)>;
type This = (Resource<Handle>,);

impl Wasi {
    /// A call gets the same bytes and bounds whether or not `configure` ran in this instance.
    pub fn start_call(&mut self) {
        (self.random, self.bytes) = (0, 0);
        self.output.iter_mut().for_each(Vec::clear);
    }

    pub fn print(&mut self, bytes: &[u8]) -> Result<(), Violation> {
        self.spend(bytes.len() as u64)?;
        if let Some(output) = &mut self.output {
            output.extend(bytes.iter().take(OUTPUT_BYTES_KEPT.saturating_sub(output.len())));
        }
        Ok(())
    }

    fn spend(&mut self, bytes: u64) -> Result<(), Violation> {
        self.bytes = self.bytes.saturating_add(bytes).saturating_add(16);
        let past = Violation::Context(BYTES_MAX as usize, "bytes printed or drawn at random");
        (self.bytes <= BYTES_MAX).then_some(()).ok_or(past)
    }

    /// SplitMix64. It is the same for everyone, so it is no source of secrets.
    fn next_random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}

/// Whether an import's name is that of an interface of WASI 0.2.
pub fn offers(import: &str) -> bool {
    let name = import.split_once("@0.2.").and_then(|(name, _)| name.split_once('/'));
    name.is_some_and(|(package, interface)| {
        INTERFACES
            .iter()
            .any(|(own, all)| *own == package && all.split(' ').any(|own| own == interface))
    })
}

/// Defines the WASI that `component` imports, at the versions that it names.
pub fn add_to_linker(linker: &mut Linker<Guest>, component: &Component) -> Result<()> {
    let (engine, component) = (component.engine(), component.component_type());
    for (import, item) in component.imports(engine).filter(|(import, _)| offers(import)) {
        let ComponentItem::ComponentInstance(exports) = item.ty else { continue };
        let interface = import.split(['/', '@']).nth(1).unwrap_or_default();
        let mut instance = linker.instance(import)?;
        for (name, export) in exports.exports(engine) {
            match export.ty {
                ComponentItem::ComponentFunc(_) => define(&mut instance, interface, name)?,
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<Handle>(), |mut store, _| {
                        let open = &mut store.data_mut().wasi.open_handles;
                        *open = open.saturating_sub(1);
                        Ok(())
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn define(to: &mut LinkerInstance<'_, Guest>, interface: &str, name: &str) -> Result<()> {
    // A method goes by its own name: streams of both kinds answer alike.
    match (interface, name.rsplit('.').next().unwrap_or(name)) {
        ("monotonic-clock", "now") => {
            to.func_wrap(name, |s: Store, ()| Ok((now_ms(&s).saturating_mul(1_000_000),)))
        }
        ("monotonic-clock", "resolution") => to.func_wrap(name, |_, ()| Ok((1_000_000_u64,))),
        ("monotonic-clock", _) => to.func_wrap(name, |s, (_,): (u64,)| open(s)),
        ("wall-clock", "now") => to.func_wrap(name, |s: Store, ()| Ok((datetime(now_ms(&s)),))),
        ("wall-clock", "resolution") => to.func_wrap(name, |_, ()| Ok((datetime(1),))),

        (_, "get-random-bytes" | "get-insecure-random-bytes") => to.func_wrap(name, random_bytes),
        (_, "get-random-u64" | "get-insecure-random-u64") => {
            to.func_wrap(name, |mut s: Store, ()| Ok((s.data_mut().wasi.next_random(),)))
        }
        (_, "insecure-seed") => to.func_wrap(name, |_, ()| Ok(((0_u64, 0_u64),))),

        (_, "get-stdin" | "get-stdout" | "get-stderr" | "instance-network") => {
            to.func_wrap(name, |s, ()| open(s))
        }
        ("streams", "subscribe") => to.func_wrap(name, |s, _: This| open(s)),
        ("streams", "check-write") => {
            to.func_wrap(name, |_, _: This| Streamed::Ok((Ok(1_u64 << 20),)))
        }
        ("streams", "flush" | "blocking-flush") => {
            to.func_wrap(name, |_, _: This| Streamed::Ok((Ok(()),)))
        }
        ("streams", "write" | "blocking-write-and-flush") => to.func_wrap(name, write),
        ("streams", "read" | "blocking-read") => to
            .func_wrap(name, |_, _: (Resource<Handle>, u64)| {
                Streamed::<Vec<u8>>::Ok((Err(StreamError::Closed),))
            }),
        // Nothing is ever waited for.
        ("poll", "ready") => to.func_wrap(name, |_, _: This| Ok((true,))),
        ("poll", "block") => to.func_wrap(name, |_, _: This| Ok(())),
        ("poll", "poll") => to.func_wrap(name, |mut s: Store, (all,): (Vec<Resource<Handle>>,)| {
            s.data_mut().wasi.spend(all.len() as u64 * 16)?;
            Ok(((0..all.len() as u32).collect::<Vec<_>>(),))
        }),

        (_, "get-environment" | "get-arguments" | "get-directories") => {
            answer(to, name, Val::List(Vec::new()))
        }
        (
            _,
            "initial-cwd" | "get-terminal-stdin" | "get-terminal-stdout" | "get-terminal-stderr",
        ) => answer(to, name, Val::Option(None)),
        (_, "create-tcp-socket" | "create-udp-socket") => {
            answer(to, name, Val::Result(Err(Some(Val::Enum("access-denied".into()).into()))))
        }
        _ => {
            let function = format!("{interface}#{name:.100}");
            to.func_new(
                name,
                move |_, _, _, _| Err(Violation::Unavailable(function.clone()).into()),
            )
        }
    }
}

fn answer(to: &mut LinkerInstance<'_, Guest>, name: &str, value: Val) -> Result<()> {
    to.func_new(name, move |_, _, _, results| {
        results.fill(value.clone());
        Ok(())
    })
}

/// Before there is a call, it is just after the epoch: Go's runtime takes zero for a fault.
fn now_ms(store: &Store<'_>) -> u64 {
    store.data().context.as_ref().map_or(1, |context| context.now_ms.max(1))
}

fn datetime(ms: u64) -> Datetime {
    Datetime { seconds: ms / 1000, nanoseconds: (ms % 1000) as u32 * 1_000_000 }
}

fn open(mut store: Store<'_>) -> Result<This> {
    let open = &mut store.data_mut().wasi.open_handles;
    *open += 1;
    if *open > HANDLES_MAX {
        return Err(Violation::Context(HANDLES_MAX as usize, "open WASI handles").into());
    }
    Ok((Resource::new_own(0),))
}

fn random_bytes(mut store: Store<'_>, (length,): (u64,)) -> Result<(Vec<u8>,)> {
    let wasi = &mut store.data_mut().wasi;
    wasi.spend(length)?;
    let bytes = std::iter::repeat_with(|| wasi.next_random().to_le_bytes()).flatten();
    Ok((bytes.take(length as usize).collect(),))
}

fn write(mut store: Store<'_>, (_, bytes): (Resource<Handle>, WasmList<u8>)) -> Streamed<()> {
    let bytes = bytes.as_le_slice(&store).to_vec();
    store.data_mut().wasi.print(&bytes)?;
    Ok((Ok(()),))
}
