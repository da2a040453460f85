//! Cargo does not see the files that `include_dir!` embeds, so it is told of their directory.

fn main() {
    println!("cargo::rerun-if-changed=console");
}
