//! One query on a CSV file of 500 MB, through `clyde data` and in DuckDB alone.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{Bench, output, report};

const RUNS: usize = 21;
/// These runs read the file through, since clyde has kept nothing about it.
const FIRST_RUNS: usize = 3;

/// clyde's time is that of the whole command. DuckDB is timed as a whole command too, and for just
/// the query on a connection that is already open.
pub fn run(bench: &Bench) -> Result<()> {
    let path = bench.project.join("sales.csv");
    let block: String = (0..20_000).map(row).collect();
    let mut file = File::create(&path)?;
    file.write_all(b"id,region,day,quantity,price,note\n")?;
    for _ in 0..bench.scaled(500_000_000).div_ceil(block.len()) {
        file.write_all(block.as_bytes())?;
    }
    file.sync_all()?;
    let sql = format!(
        "SELECT region, count(*), sum(quantity), max(price) FROM '{}' GROUP BY 1 ORDER BY 1",
        path.display()
    );
    let (cache, mut first) = (bench.home.join(".clyde/cache/data"), Vec::new());
    for _ in 0..FIRST_RUNS {
        let began = Instant::now();
        output(bench.command("data query --json").arg(&sql))?;
        first.push(began.elapsed());
        std::fs::remove_dir_all(&cache)?;
    }
    report("clyde data query, the first on the file", first);
    let (mut ours, mut command, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let began = Instant::now();
        let printed = output(bench.command("data query --json").arg(&sql))?;
        ours.push(began.elapsed());

        let began = Instant::now();
        bare_duckdb(bench, &sql)?;
        command.push(began.elapsed());

        let duckdb = duckdb::Connection::open_in_memory()?;
        let began = Instant::now();
        let mut statement = duckdb.prepare(&sql)?;
        let rows = statement.query_map([], |row| {
            let cells: (String, i64, i64, f64) = row.try_into()?;
            Ok(json!(cells))
        });
        let rows = rows?.collect::<Result<Value, _>>()?;
        open.push(began.elapsed());
        ensure!(serde_json::from_str::<Value>(&printed)?["rows"] == rows, "the answers differ");
    }
    let ours = report("clyde data query", ours);
    for (what, times) in [("DuckDB alone, as a command", command), ("DuckDB, already open", open)] {
        let ratio = ours.div_duration_f64(report(what, times));
        println!("  clyde takes {:+.1}%", (ratio - 1.0) * 100.0);
    }
    Ok(())
}

/// The helper by itself only opens DuckDB and runs the text that it is given.
fn bare_duckdb(bench: &Bench, sql: &str) -> Result<()> {
    let mut request = tempfile::tempfile()?;
    writeln!(request, "{}", json!({"sql": sql, "parameters": [], "max_bytes": 1 << 20}))?;
    request.rewind()?;
    let mut helper = Command::new(bench.clyde.with_file_name("clyde-data"));
    let printed = output(helper.arg((2_u64 << 30).to_string()).stdin(request))?;
    ensure!(printed.contains("region20"), "DuckDB answered {printed}");
    Ok(())
}

fn row(id: u64) -> String {
    let random = id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let pick = |shift: u32, count: u64| (random >> shift) % count + 1;
    let (region, month, day, quantity) = (pick(0, 20), pick(8, 12), pick(16, 28), pick(24, 99));
    let (price, note) = (pick(32, 100_000) as f64 / 100.0, random >> 24);
    format!("{id},region{region},2024-{month:02}-{day:02},{quantity},{price:.2},item {note:x}\n")
}
