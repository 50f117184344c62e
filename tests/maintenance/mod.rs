mod doctor;
#[cfg(all(feature = "data", not(feature = "bundled")))]
mod install;
#[cfg(target_os = "linux")]
mod release;
mod setup;
mod update;
