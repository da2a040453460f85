//! The stages of the gate, and the JSON and schemas that it reads.

mod json_properties;
mod schemas;
mod stages;
