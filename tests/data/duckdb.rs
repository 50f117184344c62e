use serde_json::json;

use super::{query, rows};
use crate::support::World;
#[cfg(target_os = "linux")]
use crate::support::{Run, wait_until};
use crate::tools::{holds, lacks, results_of};

const ENDLESS: &str = "SELECT sum(hash(i)) FROM range(1000000000000000) t(i)";

fn sales() -> World {
    let world = World::new();
    world.write("sales/a.csv", "id,amount\n1,10\n2,\n");
    world.write("sales/b.csv", "id,amount\n1,5\n2,7\n");
    world.write(
        "regions.jsonl",
        "{\"id\": 1, \"name\": \"north\"}\n{\"id\": 2, \"name\": \"south\"}\n",
    );
    world.write(".env", "TOKEN=hunter2\n");
    world
}

#[test]
fn files_of_each_kind_are_joined_by_path_and_glob() {
    let world = sales();
    let copy = format!(
        "COPY (SELECT 1 AS id, 2.5 AS rate) TO '{}'",
        world.path("rates.parquet").display()
    );
    let duckdb = ::duckdb::Connection::open_in_memory().unwrap();
    duckdb.execute_batch(&copy).unwrap();
    let sql = "SELECT regions.name, sum(amount) * any_value(rate) FROM 'sales/*.csv' \
               JOIN 'regions.jsonl' USING (id) LEFT JOIN 'rates.parquet' USING (id) GROUP BY 1 ORDER BY 1;";
    assert_eq!(rows(&world, "", sql), json!([["north", 37.5], ["south", null]]));
    world
        .run("data query \"FROM 'sales/b.csv'\"")
        .ok()
        .prints("id  amount\n1   5\n2   7\n(2 rows)");
    query(&world, "", "FROM 'nothing.csv'").exits(1).says("no file matches nothing.csv");
    query(&world, "", "SELEC 1").exits(1).says("syntax error");
}

#[test]
fn a_profile_measures_each_column() {
    let profile = sales().run("data profile 'sales/*.csv' --json").ok().json();
    assert_eq!((&profile["rows"], &profile["sample"][1]), (&json!(4), &json!([2, null])));
    let mut amount = profile["columns"][1].clone();
    assert!((amount["mean"].take().as_f64().unwrap() - 22.0 / 3.0).abs() < 1e-9);
    let expected = json!({"name": "amount", "type": "BIGINT", "nullPercent": 25.0, "approxDistinct": 3, "min": 5, "max": 10, "mean": null});
    assert_eq!(amount, expected);
}

#[test]
fn values_keep_their_meaning_in_json() {
    let sql = "SELECT 'NaN'::DOUBLE, 2::HUGEINT << 100, 12345678901234567.89, 1.50, DATE '2024-01-31', [1, NULL], {'a': 'é'}";
    let expected = json!([["NaN", "2535301200456458802993406410752", "12345678901234567.89", 1.5, "2024-01-31", [1, null], {"a": "é"}]]);
    assert_eq!(rows(&sales(), "", sql), expected);
}

/// The sandbox is off, so that the checks on the statement stand alone.
#[test]
fn no_statement_writes_even_to_a_file_that_it_may_read() {
    let world = sales();
    world.write("~/.clyde/settings.toml", "sandbox.enabled = false");
    world.sh("git add -A && git commit -qm data");
    for (sql, cause) in [
        ("WITH x AS (COPY (SELECT 1) TO 'f') SELECT 1", "read-only"),
        (
            "FROM (WITH x AS (COPY (FROM 'sales/a.csv' LIMIT 0) TO 'sales/a.csv') FROM x)",
            "read-only",
        ),
        ("COPY (FROM 'sales/a.csv') TO 'sales/new.csv'", "read-only"),
        ("COPY (SELECT 1) TO 'f'; SELECT 1", "read-only"),
        ("SELECT 1; SELECT 2", "exactly one statement"),
        ("", "exactly one statement"),
        ("ATTACH 'new.db'", "read-only"),
        ("CREATE TABLE t AS SELECT 1", "read-only"),
        ("INSTALL httpfs", "read-only"),
        ("SET enable_external_access = true", "read-only"),
        ("EXPLAIN ANALYZE COPY (SELECT 1) TO 'f'", "read-only"),
        ("FROM query('WITH x AS (COPY (SELECT 1) TO ''f'') SELECT 1')", "not allowed"),
        ("FROM enable_logging(storage = 'file', storage_path = 'log')", "not allowed"),
    ] {
        query(&world, "", sql).exits(1).says(cause);
    }
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn secrets_denied_files_and_the_outside_stay_shut_however_they_are_spelled() {
    let world = sales();
    world.write("~/.clyde/settings.toml", "permissions.deny = ['Read(vault/**)']");
    world.write("vault/keys.csv", "key\nhunter3\n");
    world.write("~/far.csv", "key\nhunter4\n");
    world.sh("ln -s .env alias.csv; ln -s vault door; ln -s ../home away");
    for (source, cause) in [
        ("read_text('.env')", "needs a yes"),
        ("READ_BLOB('sales/../.env')", "needs a yes"),
        (&format!("read_csv(['sales/a.csv', '{}'])", world.path(".env").display()), "needs a yes"),
        ("read_text('.e[n]*')", "needs a yes"),
        ("'alias.csv'", "needs a yes"),
        ("read_text('.e' || 'nv')", "plain paths"),
        ("'door/keys.csv'", "denied"),
        ("range(1) WHERE EXISTS (FROM 'v*/*.csv')", "denied"),
        ("'away/far.csv'", "outside the project"),
        ("'~/far.csv'", "outside the project"),
        ("'../home/*.csv'", "outside the project"),
        (&format!("'{}/x.csv'", world.model.url()), "no network"),
    ] {
        let run = query(&world, "", &format!("SELECT * FROM {source}")).exits(1).says(cause);
        lacks(&(run.stdout + &run.stderr), "hunter");
    }
    let calls = [
        ("Data", json!({"sql": "FROM read_text('.env')"})),
        ("Data", json!({"path": "door/keys.csv"})),
    ];
    results_of(&world, "incognito", calls).iter().for_each(|result| holds(result, "Denied"));
}

#[test]
fn rows_time_and_memory_are_limited() {
    let world = sales();
    let result = query(&world, "", "FROM range(1000000000000)").ok().json();
    assert_eq!(
        (result["rows"].as_array().unwrap().len(), &result["truncated"]),
        (1_000, &json!(true))
    );
    assert_eq!(query(&world, "", "FROM range(1000)").ok().json()["truncated"], false);
    world.write("~/.clyde/settings.toml", "data.timeoutSeconds = 1");
    query(&world, "", ENDLESS).exits(1).says("limit of 1 s");
    world.write("~/.clyde/settings.toml", "data.maxMegabytes = 200");
    for sql in [
        "SELECT count(DISTINCT i) FROM range(100000000) t(i)",
        "SELECT len(md5(repeat('x', 1000000000)))",
    ] {
        query(&world, "", sql).exits(1).says("memory limit");
    }
}

#[cfg(target_os = "linux")]
fn helper_is_running(world: &World) -> bool {
    std::fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let link = |name| std::fs::read_link(process.path().join(name)).unwrap_or_default();
        link("exe").ends_with("clyde-data") && link("cwd") == world.project
    })
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupt_stops_the_query_and_its_helper() {
    let world = sales();
    let mut command = world.command("data query");
    let child = command.arg(ENDLESS).stderr(std::process::Stdio::piped()).spawn().unwrap();
    wait_until("the helper to start", || helper_is_running(&world));
    world.sh(&format!("kill -INT {}", child.id()));
    Run::from(child.wait_with_output().unwrap()).exits(130);
    wait_until("the helper to end", || !helper_is_running(&world));
}

#[cfg(target_os = "linux")]
#[test]
fn escape_stops_a_query_and_the_session_goes_on() {
    use crate::support::terminal::ESC;
    use crate::support::{call, say};
    let world = sales();
    world.model.script([call("Data", json!({"sql": ENDLESS})), say("Still here.")]);
    let mut terminal = world.terminal("incognito");
    terminal.wait_for("❯").send("count");
    wait_until("the helper to start", || helper_is_running(&world));
    terminal.press(ESC);
    wait_until("the helper to end", || !helper_is_running(&world));
    terminal.send("hello").wait_for("Still here.");
}

#[test]
fn a_long_column_name_does_not_widen_every_row() {
    let sql = format!("SELECT 1 AS {}, 2 FROM range(2)", "n".repeat(5_000));
    let run = sales().run(&format!("data query '{sql}'")).ok();
    assert_eq!(run.stdout.lines().nth(1), Some(&*format!("1{}2", " ".repeat(201))));
}
