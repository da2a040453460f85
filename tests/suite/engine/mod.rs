//! Loading, compiling and running Wasm policies.

mod address_space;
mod bundle_files;
mod compile_cache;
mod guests;
mod isolation;
mod quick;
