//! Links clyde at a fixed address on Linux.
//!
//! Otherwise each process relocates 1.2 MB of tables as it starts, and holds its own copy of them.
//! A session at work has four processes, so that would be over half of its memory. The libraries,
//! the heap and the stacks are still placed at random.
#![expect(clippy::disallowed_methods)]

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    let is = |name, value| std::env::var(name).is_ok_and(|it| it == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bin=clyde=-no-pie");
        // Code that lies in memory as it does in the file can be mapped in huge pages, which saves
        // a launch hundreds of page faults.
        println!("cargo::rustc-link-arg-bin=clyde=-Wl,-z,max-page-size=0x200000");
    }
}
