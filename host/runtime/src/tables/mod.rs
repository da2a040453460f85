//! Reading a tenant's tables. The `lockgate-tables` crate writes them.

mod reader;
mod view;

pub use reader::TableReader;
pub use view::TableView;
