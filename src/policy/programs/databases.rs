//! Commands that destroy what a database holds.

use crate::policy::word::{Word, listed};

const SQL_CLIENTS: &str = "psql pgcli mysql mariadb mycli sqlite3 sqlite duckdb sqlcmd sqlplus usql \
    cqlsh clickhouse-client clickhouse cockroach snowsql bq turso";
const KEY_STORES: &str = "redis-cli valkey-cli keydb-cli";
const DOCUMENT_STORES: &str = "mongo mongosh";

/// Programs, and words that destroy data when all of them are there. `|` separates alternatives.
const DESTROYING: &[(&str, &str)] = &[
    ("dropdb dropuser pg_dropcluster", ""),
    ("mysqladmin mariadb-admin", "drop"),
    ("pg_restore", "-c|--clean"),
    ("mongorestore mongoimport", "--drop"),
    ("prisma", "migrate reset|deploy"),
    ("prisma drizzle-kit", "--force-reset|--accept-data-loss|--force|drop"),
    ("manage.py django-admin django", "flush|reset_db|zero"),
    ("alembic", "downgrade"),
    ("flask", "db downgrade"),
    ("artisan", "migrate:fresh|migrate:refresh|migrate:reset|migrate:rollback|db:wipe"),
    ("flyway", "clean"),
    ("liquibase", "dropAll|drop-all|rollback"),
    ("diesel sqlx dotnet dotnet-ef supabase", "database|db drop|reset"),
    ("diesel sqlx", "migration|migrate revert|redo"),
    ("dbmate goose migrate", "drop|down|reset|rollback"),
    ("mix", "ecto.drop|ecto.reset|ecto.rollback"),
    (
        "knex sequelize sequelize-cli typeorm",
        "migrate:rollback|db:drop|schema:drop|db:migrate:undo:all",
    ),
    ("etcdctl", "del"),
];

/// The tasks, of any task runner, that do the same.
pub const DESTROYING_TASKS: &str = "db:drop db:reset db:purge db:truncate_all db:schema:load \
    db:migrate:reset db:rollback db:seed:replant db-drop db-reset drop-db reset-db";

pub fn is_client(name: &str) -> bool {
    [SQL_CLIENTS, KEY_STORES, DOCUMENT_STORES].iter().any(|names| listed(names, name))
}

/// `input` is the text on its standard input, where that is known.
pub fn destroys(name: &str, arguments: &[Word], input: &str) -> bool {
    let texts = || arguments.iter().map(|word| word.text.as_str());
    let code = || texts().chain([input]).collect::<Vec<_>>().join(";").to_ascii_lowercase();
    if listed(SQL_CLIENTS, name) {
        // With no file, these work on a database in memory.
        let mut files = texts().filter(|text| !text.starts_with('-') && !text.contains(' '));
        let is_in_memory =
            listed("sqlite3 sqlite duckdb", name) && files.all(|it| it == ":memory:");
        return !is_in_memory && code().split(';').any(statement_destroys);
    }
    if listed(KEY_STORES, name) {
        return words(&code()).any(|word| listed("flushall flushdb del unlink shutdown", word));
    }
    if listed(DOCUMENT_STORES, name) {
        let methods = [".drop", ".delete", ".remove(", ".updatemany("];
        return methods.iter().any(|method| code().contains(method));
    }
    let has = |choices: &str| texts().any(|text| choices.split('|').any(|choice| choice == text));
    let mut rows = DESTROYING.iter().filter(|(programs, _)| listed(programs, name));
    rows.any(|(_, wanted)| wanted.split_whitespace().all(has))
}

fn statement_destroys(statement: &str) -> bool {
    // What stands in quotes is data.
    let outside: Vec<_> = statement.split('\'').step_by(2).collect();
    let words: Vec<_> = outside.iter().flat_map(|code| words(code)).collect();
    let has = |word| words.contains(&word);
    let follow = |first, second| words.windows(2).any(|pair| pair == [first, second]);
    let is_a_plan = has("explain") && !has("analyze");
    !is_a_plan
        && ((has("drop") && words.len() > 1)
            || (has("truncate") && !has("select"))
            || follow("delete", "from")
            || (has("update") && has("set") && !has("insert") && !follow("on", "update")))
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|it| !it.is_empty())
}
