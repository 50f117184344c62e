//! The SELECT that reads delimited files as a tidy table, through DuckDB's own reader.
//!
//! A pass of our own over a large file would cost more than most queries. So its layout is presumed
//! from its ends, the SELECT fails on a row that does not fit, and the query runs again with more
//! [`Strictness`].

use super::columns::{ColumnRepair, NarrowType, number_pattern};
use super::layout::CsvLayout;
use super::sample::END_BYTES;
use super::{quoted_list, quoted_name, quoted_text};

/// Up to this much, the files of one pattern are read through from the start.
const WHOLE_BYTES: u64 = 4 << 20;
const MAY_BE_EMPTY: &str = "a row of the CSV file may be empty";
const MISFIT: &str = "a value in the CSV file is unlike the first ones";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// One column is watched for the NULL that an empty row would have.
    Quick,
    /// Every column is read, to leave out empty rows.
    Filtered,
    /// The files are read through before DuckDB sees them.
    Thorough,
}

impl Strictness {
    /// What to try after DuckDB's `error` on a presumed layout. A column that showed no value may
    /// have been taken for text, and fail the query before a row is read.
    pub fn after(self, error: &str, has_empty_column: bool) -> Option<Self> {
        let is_misread = error.contains("CSV") || has_empty_column && error.contains("VARCHAR");
        match self {
            Self::Quick if error.contains(MAY_BE_EMPTY) => Some(Self::Filtered),
            Self::Quick | Self::Filtered if is_misread => Some(Self::Thorough),
            _ => None,
        }
    }

    /// The largest of so many `files` that is read through.
    pub fn whole_bytes(self, files: usize) -> u64 {
        match self {
            Self::Thorough => u64::MAX,
            _ => (WHOLE_BYTES / files as u64).max(2 * END_BYTES),
        }
    }
}

/// Files of one layout.
pub struct CsvReader<'a> {
    pub layout: CsvLayout,
    pub files: Vec<&'a String>,
}

impl CsvReader<'_> {
    /// A SELECT whose description [`Self::select`] needs, if it needs one.
    pub fn probe(&self) -> Option<String> {
        let CsvLayout { dialect, is_presumed, .. } = &self.layout;
        (*is_presumed || dialect.has_empty_rows || !dialect.repairs.is_empty())
            .then(|| format!("FROM read_csv({})", self.arguments().join(", ")))
    }

    /// `columns` has DuckDB's name and type for each column of the probe. `query` is the user's.
    pub fn select(
        &self,
        columns: &[(String, String)],
        strictness: Strictness,
        query: &str,
    ) -> String {
        let layout = &self.layout;
        let (mut types, mut list, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (name, kind)) in columns.iter().enumerate() {
            let column = format!("#{}", index + 1);
            let repair = layout.dialect.repairs.get(&index);
            let repair = repair.filter(|it| **it != ColumnRepair::TrimIfText || kind == "VARCHAR");
            let narrow = layout.narrow.get(&index).filter(|_| layout.is_presumed);
            let (read_as, value) = match (repair, narrow) {
                (Some(ColumnRepair::Drop), _) => {
                    let is_filled = format!("trim({column}::VARCHAR) != ''");
                    conditions.push(failing(&is_filled, MISFIT, "true"));
                    continue;
                }
                (Some(&repair), _) => (Some("VARCHAR"), self.repaired(&column, repair)),
                // DuckDB would round 1.5 to fit a column of whole numbers, and drop a date's time.
                (_, Some(NarrowType::Whole)) if kind == "BIGINT" => {
                    let misfit = format!("{column} != trunc({column}) OR abs({column}) > 9e15");
                    (Some("DOUBLE"), failing(&misfit, MISFIT, &format!("{column}::BIGINT")))
                }
                (_, Some(NarrowType::Day)) if kind == "DATE" => {
                    let day = format!("{column}::DATE");
                    (Some("TIMESTAMP"), failing(&format!("{column} != {day}"), MISFIT, &day))
                }
                (_, Some(NarrowType::Empty)) if kind == "VARCHAR" => {
                    // Blanks, signs and digits all sort before the colon.
                    (None, failing(&format!("{column} < ':'"), MISFIT, &column))
                }
                _ => (None, column),
            };
            types.extend(read_as.map(|kind| format!("{}: '{kind}'", quoted_text(name))));
            list.push(format!("{value} AS {}", quoted_name(name)));
        }
        conditions.extend(self.against_empty_rows(columns, strictness, query));

        let mut arguments = self.arguments();
        arguments.extend(layout.changes_late.then(|| "sample_size = -1".into()));
        arguments.extend(layout.files_differ.then(|| "files_to_sniff = -1".into()));
        arguments.extend((!types.is_empty()).then(|| format!("types = {{{}}}", types.join(", "))));
        let list = if list.is_empty() { "*".into() } else { list.join(", ") };
        let condition =
            if conditions.is_empty() { "true".into() } else { conditions.join(" AND ") };
        format!("SELECT {list} FROM read_csv({}) WHERE {condition}", arguments.join(", "))
    }

    fn arguments(&self) -> Vec<String> {
        let dialect = &self.layout.dialect;
        let separator = quoted_text(&dialect.separator.unwrap_or(',').to_string());
        let blanks = quoted_list(dialect.blanks.iter().map(String::as_str).chain([""]));
        let arguments = [
            (true, quoted_list(&self.files)),
            (true, format!("skip = {}", dialect.title_lines)),
            // An eighth of the usual size, which takes as long to fill as the sniffing does.
            (true, "buffer_size = 4194304".into()),
            (true, format!("comment = '{}'", if dialect.has_comments { "#" } else { "" })),
            (dialect.has_years_as_names, "header = true".into()),
            (dialect.separator.is_some(), format!("delim = {separator}")),
            (dialect.utf16, "encoding = 'utf-16'".into()),
            (dialect.mixed_line_ends, "strict_mode = false".into()),
            (dialect.may_quote_late, "quote = '\"', escape = '\"'".into()),
            (dialect.has_apostrophes && !dialect.may_quote_late, "quote = '\"'".into()),
            (dialect.has_short_rows, "null_padding = true".into()),
            (dialect.has_short_rows && dialect.has_quoted_line_ends, "parallel = false".into()),
            (!dialect.blanks.is_empty(), format!("nullstr = {blanks}")),
        ];
        arguments.into_iter().filter_map(|(is_wanted, text)| is_wanted.then_some(text)).collect()
    }

    fn repaired(&self, column: &str, repair: ColumnRepair) -> String {
        let trimmed = format!("nullif(trim({column}), '')");
        let (pattern, value) = match repair {
            ColumnRepair::Drop | ColumnRepair::KeepAsText => return column.into(),
            ColumnRepair::Trim | ColumnRepair::TrimIfText => return trimmed,
            ColumnRepair::Boolean => {
                ("(?i) *(true|false)? *".into(), format!("{trimmed}::BOOLEAN"))
            }
            ColumnRepair::Number(mark) => {
                let (pattern, others) = number_pattern(mark);
                let size =
                    format!("nullif(translate({column}, '{mark}{others}', '.'), '')::DOUBLE");
                (pattern, format!("{size} * if(regexp_matches({column}, '[-−(]'), -1, 1)"))
            }
        };
        if !self.layout.is_presumed {
            return value;
        }
        failing(&format!("NOT regexp_full_match({column}, '{pattern}')"), MISFIT, &value)
    }

    fn against_empty_rows(
        &self,
        columns: &[(String, String)],
        strictness: Strictness,
        query: &str,
    ) -> Option<String> {
        let CsvLayout { dialect, is_presumed, full, .. } = &self.layout;
        let is_filled = |((_, kind), at): (&(String, String), usize)| match kind.as_str() {
            "VARCHAR" => format!("trim(#{at}) != ''"),
            _ => format!("#{at} IS NOT NULL"),
        };
        let filled: Vec<_> = columns.iter().zip(1..).map(is_filled).collect();
        let filter = format!("({})", filled.join(" OR "));
        // In a single column, an empty line is the only way to write NULL.
        if !is_presumed || dialect.separator.is_none() {
            return dialect.has_empty_rows.then_some(filter);
        }
        // A column that the query reads anyway is watched for next to nothing.
        let query = query.to_lowercase();
        let watched = (columns.iter().enumerate())
            .filter(|(index, _)| full.contains(index) && !dialect.repairs.contains_key(index))
            .min_by_key(|(_, (name, kind))| {
                (!query.contains(&name.to_lowercase()), kind == "VARCHAR")
            });
        match watched.filter(|_| strictness == Strictness::Quick && !dialect.has_empty_rows) {
            Some((index, (_, kind))) => {
                let column = format!("#{}", index + 1);
                // A row of blanks fails by itself in a column of any other type.
                let is_blank =
                    if kind == "VARCHAR" { format!("{column} < '!'") } else { "false".into() };
                let otherwise = failing(&is_blank, MISFIT, "true");
                Some(failing(&format!("{column} IS NULL"), MAY_BE_EMPTY, &otherwise))
            }
            None => Some(filter),
        }
    }
}

fn failing(condition: &str, error: &str, otherwise: &str) -> String {
    format!("CASE WHEN {condition} THEN error('{error}') ELSE {otherwise} END")
}
