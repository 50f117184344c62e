//! SQLite files, opened read-only behind an authorizer.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow, bail};
use rusqlite::hooks::Authorization::{Allow, Deny, Ignore};
use rusqlite::hooks::{AuthAction, AuthContext};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};
use serde_json::Value;

use super::table::{DatabaseColumn, DatabaseTable};
use super::{
    DataProfile, MAX_RESULT_BYTES, MAX_ROWS, QueryScope, ResultTable, one_statement_only,
    only_reads, quoted_name,
};

/// Pragmas that only describe, whatever their argument.
const DESCRIBING: [&str; 8] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "index_xinfo",
    "foreign_key_list",
    // Full-text tables run this pragma by themselves.
    "data_version",
];

fn header(path: &Path) -> Option<[u8; 20]> {
    let mut header = [0; 20];
    path.is_file().then(|| File::open(path)?.read_exact(&mut header))?.ok()?;
    header.starts_with(b"SQLite format 3\0").then_some(header)
}

pub fn is_database(path: &Path) -> bool {
    header(path).is_some()
}

pub async fn query(path: PathBuf, sql: String, scope: &QueryScope<'_>) -> Result<ResultTable> {
    within_limits(path, scope, move |connection| {
        let mut statement = connection.prepare(&sql)?;
        if !statement.readonly() || statement.column_count() == 0 {
            return Err(only_reads());
        }
        let columns = statement.column_names().map(String::from).collect();
        let mut table = ResultTable { columns, ..ResultTable::default() };
        let (mut rows, mut bytes) = (statement.query([])?, 0);
        while let Some(row) = rows.next()? {
            let cells = (0..table.columns.len()).map(|index| row.get_ref(index));
            let cells = cells.collect::<Result<Vec<_>, _>>()?;
            bytes += cells.iter().map(|cell| cell.as_bytes().map_or(8, <[u8]>::len)).sum::<usize>();
            table.truncated = table.rows.len() == MAX_ROWS || bytes > MAX_RESULT_BYTES;
            if table.truncated {
                break;
            }
            table.rows.push(cells.into_iter().map(json).collect());
        }
        Ok(table)
    })
    .await
}

pub async fn profile(path: PathBuf, scope: &QueryScope<'_>) -> Result<DataProfile> {
    within_limits(path, scope, |connection| {
        let mut list = connection.prepare(
            "SELECT name, type = 'table' FROM sqlite_schema
             WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name",
        )?;
        let mut tables = Vec::new();
        for listed in list.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))? {
            let (name, is_table): (String, bool) = listed?;
            let quoted = quoted_name(&name);
            let mut columns = Vec::new();
            // A broken view, or a table of an extension that is not here, is listed bare.
            if let Ok(mut info) = connection.prepare(&format!("PRAGMA table_info({quoted})")) {
                let column = |row: &rusqlite::Row| {
                    Ok(DatabaseColumn { name: row.get(1)?, kind: row.get(2)? })
                };
                columns = info.query_map([], column)?.flatten().collect();
            }
            let count = connection.prepare(&format!("SELECT count(*) FROM {quoted}")).ok();
            let count = count.filter(|_| is_table).map(|mut it| it.query_row([], |row| row.get(0)));
            let rows = count.transpose()?.map(|rows: i64| rows as u64);
            tables.push(DatabaseTable { name, rows, columns });
        }
        Ok(DataProfile::Database { tables })
    })
    .await
}

async fn within_limits<T: Send + 'static>(
    path: PathBuf,
    scope: &QueryScope<'_>,
    work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
) -> Result<T> {
    let stop = scope.cancel.child_token();
    let _stop_when_done = stop.clone().drop_guard();
    let (memory, is_too_big) = (scope.memory_bytes, Arc::new(AtomicBool::new(false)));
    let flag = is_too_big.clone();
    let should_stop = move || {
        // SAFETY: it reads a counter.
        flag.store(unsafe { ffi::sqlite3_memory_used() } as u64 > memory, Relaxed);
        stop.is_cancelled() || flag.load(Relaxed)
    };
    let running = tokio::task::spawn_blocking(move || {
        let mut connection =
            open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        connection.progress_handler(1_000, Some(should_stop))?;
        work(&connection)
    });
    let outcome =
        tokio::time::timeout(scope.timeout, running).await.map_err(|_| scope.too_slow())?;
    outcome?.map_err(|error| match error.downcast_ref::<rusqlite::Error>() {
        _ if is_too_big.load(Relaxed) => scope.too_big(),
        Some(rusqlite::Error::MultipleStatement) => one_statement_only(),
        Some(cause)
            if cause.sqlite_error_code() == Some(ErrorCode::AuthorizationForStatementDenied) =>
        {
            only_reads()
        }
        Some(cause) if error.chain().count() <= 2 => anyhow!("{cause}"),
        _ => error,
    })
}

fn open(path: &Path) -> Result<Connection> {
    let Ok(mut uri) = url::Url::from_file_path(path) else { bail!("its path is not absolute") };
    // Even a reader leaves two files beside a database in WAL mode, unless nobody has it open and
    // it can be taken as it is.
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    if header(path).is_some_and(|header| header[18] == 2) && !Path::new(&log).exists() {
        uri.set_query(Some("immutable=1"));
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let mut connection = Connection::open_with_flags(uri.as_str(), flags)?;
    let max_length = 4 * MAX_RESULT_BYTES as i32;
    // SAFETY: the handle is open, and is used by this thread alone.
    unsafe { ffi::sqlite3_limit(connection.handle(), ffi::SQLITE_LIMIT_LENGTH, max_length) };
    connection.authorizer(Some(|context: AuthContext<'_>| match context.action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Recursive => Allow,
        AuthAction::Function { function_name } if function_name != "load_extension" => Allow,
        AuthAction::Pragma { pragma_name, .. }
            if DESCRIBING.contains(&&*pragma_name.to_lowercase()) =>
        {
            Allow
        }
        // SQLite asks this when it sets up a function such as json_each, and writes nothing.
        AuthAction::Update { table_name: "sqlite_master", .. } => Ignore,
        _ => Deny,
    }))?;
    Ok(connection)
}

fn json(cell: ValueRef<'_>) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) if number.is_finite() => number.into(),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => bytes.escape_ascii().to_string().into(),
    }
}
