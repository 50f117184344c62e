//! Judging a query by DuckDB's own parse of it, and finding the files that it names.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{one_statement_only, only_reads, quoted_name, quoted_text};

/// The kinds of query node that only read. COPY and INSERT can hide in a SELECT as nodes too.
const READING_NODES: [&str; 4] =
    ["SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"];

/// Table functions whose first argument names files, by how their names start.
const FILE_FUNCTIONS: [&str; 9] = [
    "read_csv",
    "read_json",
    "read_ndjson",
    "read_parquet",
    "parquet_",
    "read_text",
    "read_blob",
    "read_duckdb",
    "sniff_csv",
];

/// The other table functions that are let through. Among the rest, some run SQL from a string
/// and some change settings.
const PURE_FUNCTIONS: [&str; 12] = [
    "range",
    "generate_series",
    "unnest",
    "repeat",
    "repeat_row",
    "json_each",
    "json_tree",
    "pg_timezone_names",
    "pragma_version",
    "duckdb_functions",
    "duckdb_types",
    "duckdb_keywords",
];

/// A file or pattern that a query names.
#[derive(Debug, Default)]
pub struct FileReference {
    pub pattern: String,
    /// It stands as a table, as in `FROM 'sales.csv'`, and so is for clyde to choose how to read.
    pub is_bare: bool,
    /// Where a bare name is in the query.
    span: Option<Range<usize>>,
    has_alias: bool,
}

/// Fails unless `tree`, from `json_serialize_sql`, is one statement that only reads.
pub fn check(tree: &str, sql: &str) -> Result<Vec<FileReference>> {
    let tree: Value = serde_json::from_str(tree).context("the query is nested too deeply")?;
    match tree["error_message"].as_str() {
        Some(_) if tree["error_type"] == "not implemented" => return Err(only_reads()),
        Some(message) => bail!("{message}"),
        None => {}
    }
    let Some([statement]) = tree["statements"].as_array().map(Vec::as_slice) else {
        return Err(one_statement_only());
    };
    let mut references = Vec::new();
    visit(statement, sql, &mut references)?;
    Ok(references)
}

fn visit(node: &Value, sql: &str, references: &mut Vec<FileReference>) -> Result<()> {
    match node["type"].as_str().unwrap_or_default() {
        kind if kind.ends_with("_NODE") && !READING_NODES.contains(&kind) => {
            return Err(only_reads());
        }
        "BASE_TABLE" => references.extend(table(node, sql)),
        "TABLE_FUNCTION" => {
            let patterns = function_files(&node["function"])?.into_iter();
            references
                .extend(patterns.map(|pattern| FileReference { pattern, ..Default::default() }));
        }
        _ => {}
    }
    let fields = node.as_object().into_iter().flat_map(|fields| fields.values());
    fields
        .chain(node.as_array().into_iter().flatten())
        .try_for_each(|child| visit(child, sql, references))
}

fn table(node: &Value, sql: &str) -> Option<FileReference> {
    // Without quotes, sales.csv parses as a schema and a table.
    let parts: Vec<_> =
        node["qualified_name"]["path"].as_array()?.iter().filter_map(Value::as_str).collect();
    let pattern = parts.join(".");
    let span = || {
        let start = usize::try_from(node["query_location"].as_u64()?).ok()?;
        let spellings = [quoted_text(&pattern), quoted_name(&pattern), pattern.clone()];
        let rest = sql.get(start..)?;
        spellings.iter().find(|name| rest.starts_with(*name)).map(|name| start..start + name.len())
    };
    let (span, has_alias) = (span(), node["alias"].as_str().is_some_and(|it| !it.is_empty()));
    let is_bare = parts.len() == 1 || span.is_some();
    pattern.contains(['.', '/']).then_some(FileReference { pattern, is_bare, span, has_alias })
}

fn function_files(function: &Value) -> Result<Vec<String>> {
    let name = function["function_name"].as_str().unwrap_or_default().to_lowercase();
    if !FILE_FUNCTIONS.iter().any(|start| name.starts_with(start)) {
        ensure!(
            PURE_FUNCTIONS.contains(&name.as_str()),
            "the table function {name} is not allowed"
        );
        return Ok(Vec::new());
    }
    let first = &function["arguments"][0]["expression"];
    let items = match first["arguments"].as_array() {
        Some(items) if first["function_name"] == "list_value" => {
            items.iter().map(|it| &it["expression"]).collect()
        }
        _ => vec![first],
    };
    let literal = |item: &Value| {
        let text = item["literal"]["text"].as_str().or(item["column_names"][0].as_str());
        text.map(String::from)
            .ok_or_else(|| anyhow!("give {name} plain paths in quotes, not computed ones"))
    };
    items.into_iter().map(literal).collect()
}

/// The query with these files named as tables of a WITH clause. An alias keeps `sales.amount`
/// working, since such a table goes by its whole name.
pub fn with_tables<'a>(sql: &str, tables: impl Iterator<Item = &'a FileReference>) -> String {
    let mut spans: Vec<_> = tables.filter_map(|it| Some((it.span.clone()?, it))).collect();
    spans.sort_by_key(|(span, _)| span.start);
    spans.dedup_by_key(|(span, _)| span.start);
    let mut sql = sql.to_owned();
    for (span, FileReference { pattern, has_alias, .. }) in spans.into_iter().rev() {
        let stem =
            pattern.rsplit('/').next().and_then(|name| name.split('.').find(|it| !it.is_empty()));
        let alias = stem.filter(|_| !has_alias && !pattern.contains(['*', '?', '[']));
        let alias = alias.map(|stem| format!("AS {} ", quoted_name(stem))).unwrap_or_default();
        sql.replace_range(span, &format!(" {} {alias}", quoted_name(pattern)));
    }
    sql
}
