//! Packs the release binary's relocations, so that each launch has fewer of them to read.
#![expect(clippy::disallowed_methods)]

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    let var = |name| std::env::var(name).unwrap_or_default();
    let is_native_release = var("PROFILE") == "release" && var("TARGET") == var("HOST");
    // An older C library would crash on them.
    if is_native_release && glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg-bin=clyde=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let printed = std::process::Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let mut numbers = str::from_utf8(&printed.stdout).ok()?.trim().split([' ', '.']).skip(1);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
