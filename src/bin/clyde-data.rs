//! DuckDB behind a pipe, so that `clyde` itself need not load it.
//!
//! Each line on stdin is a request, and gets one line on stdout. All decisions about what may run
//! are clyde's, in `data/`. This program does not link the `clyde` library, and stays small.

use std::error::Error;
use std::io::{self, BufRead, Write};
use std::time::Duration;

use duckdb::arrow::array::{Array, AsArray};
use duckdb::{Config, Connection, params_from_iter};
use serde::Deserialize;
use serde_json::{Value, json};

/// One statement whose columns are all text.
#[derive(Deserialize)]
struct Request {
    sql: String,
    parameters: Vec<String>,
    max_bytes: usize,
}

fn main() -> Result<(), Box<dyn Error>> {
    let Some(Ok(memory)) = std::env::args().nth(1).map(|bytes| bytes.parse::<u64>()) else {
        eprintln!("clyde-data is started by clyde; use `clyde data`");
        std::process::exit(2);
    };
    std::thread::spawn(move || watch_memory(memory));
    // DuckDB counts only part of what it allocates, so its own limit is the lower one.
    let config = Config::default().max_memory(&format!("{}B", memory / 4 * 3))?;
    let connection =
        Connection::open_in_memory_with_flags(config.enable_autoload_extension(false)?)?;
    for line in io::stdin().lock().lines() {
        let answer = answer(&connection, &serde_json::from_str(&line?)?);
        send(&answer.unwrap_or_else(|error| json!({"error": error.to_string()})))?;
    }
    Ok(())
}

fn answer(connection: &Connection, request: &Request) -> Result<Value, Box<dyn Error>> {
    let mut statement = connection.prepare(&request.sql)?;
    statement.execute(params_from_iter(&request.parameters))?;
    let (mut rows, mut bytes, mut truncated) = (Vec::new(), 0, false);
    'batches: while let Some(batch) = statement.step()? {
        let columns = batch.columns().iter().map(|column| column.as_string_opt::<i32>());
        let columns: Vec<_> = columns.collect();
        for index in 0..batch.len() {
            let cells = columns.iter().map(|column| {
                column.filter(|column| column.is_valid(index)).map(|column| column.value(index))
            });
            bytes += cells.clone().flatten().map(str::len).sum::<usize>();
            truncated = bytes > request.max_bytes;
            if truncated {
                break 'batches;
            }
            rows.push(cells.collect::<Value>());
        }
    }
    Ok(json!({"columns": statement.column_names(), "rows": rows, "truncated": truncated}))
}

fn send(answer: &Value) -> io::Result<()> {
    io::stdout().lock().write_all(format!("{answer}\n").as_bytes())
}

fn watch_memory(limit: u64) {
    let unit = if cfg!(target_os = "macos") { 1 } else { 1_024 };
    loop {
        #[expect(clippy::disallowed_methods, reason = "this program has no runtime")]
        std::thread::sleep(Duration::from_millis(20));
        // SAFETY: all zeros is a valid `rusage`, and the call only fills it in.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        if usage.ru_maxrss as u64 * unit > limit {
            let _ = send(&json!({"error": "Out of Memory Error"}));
            // SAFETY: it ends the process at once, without destructors under running threads.
            unsafe { libc::_exit(1) };
        }
    }
}
