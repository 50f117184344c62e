mod commands;
mod context;
mod examples;
mod explain;
mod incognito;
mod launching;
mod print;
mod reconfiguring;
