mod doctor;
#[cfg(all(feature = "data", not(feature = "bundled")))]
mod install;
mod setup;
mod update;
