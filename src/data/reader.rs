//! The SELECT that reads delimited files as a tidy table, through DuckDB's own reader.

use super::columns::{ColumnRepair, marks_in_numbers};
use super::layout::CsvLayout;
use super::{quoted_list, quoted_name, quoted_text};

/// Files of one layout.
pub struct CsvReader<'a> {
    pub layout: CsvLayout,
    pub files: Vec<&'a String>,
}

impl CsvReader<'_> {
    /// A SELECT whose description [`Self::select`] needs, if it needs one.
    pub fn probe(&self) -> Option<String> {
        let dialect = &self.layout.dialect;
        (dialect.has_empty_rows || !dialect.repairs.is_empty())
            .then(|| format!("FROM read_csv({})", self.arguments().join(", ")))
    }

    /// `columns` has DuckDB's name and type for each column of the probe.
    pub fn select(&self, columns: &[(String, String)]) -> String {
        let layout = &self.layout;
        let (mut types, mut list, mut filled) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (name, kind)) in columns.iter().enumerate() {
            let column = format!("#{}", index + 1);
            filled.push(format!("trim({column}::VARCHAR) != ''"));
            let repair = layout.dialect.repairs.get(&index);
            let value =
                match repair.filter(|it| **it != ColumnRepair::TrimIfText || kind == "VARCHAR") {
                    Some(ColumnRepair::Drop) => continue,
                    Some(&repair) => {
                        types.push(format!("{}: 'VARCHAR'", quoted_text(name)));
                        repaired(&column, repair)
                    }
                    None => column,
                };
            list.push(format!("{value} AS {}", quoted_name(name)));
        }
        let mut arguments = self.arguments();
        arguments.extend(layout.changes_late.then(|| "sample_size = -1".into()));
        arguments.extend(layout.files_differ.then(|| "files_to_sniff = -1".into()));
        arguments.extend((!types.is_empty()).then(|| format!("types = {{{}}}", types.join(", "))));
        let list = if list.is_empty() { "*".into() } else { list.join(", ") };
        let condition =
            if layout.dialect.has_empty_rows { filled.join(" OR ") } else { "true".into() };
        format!("SELECT {list} FROM read_csv({}) WHERE {condition}", arguments.join(", "))
    }

    fn arguments(&self) -> Vec<String> {
        let dialect = &self.layout.dialect;
        let separator = quoted_text(&dialect.separator.unwrap_or(',').to_string());
        let blanks = quoted_list(dialect.blanks.iter().map(String::as_str).chain([""]));
        let arguments = [
            (true, quoted_list(&self.files)),
            (true, format!("skip = {}", dialect.title_lines)),
            // This is an eighth of the usual buffer, which takes as long to fill as the sniffing does.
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
}

fn repaired(column: &str, repair: ColumnRepair) -> String {
    let trimmed = format!("nullif(trim({column}), '')");
    match repair {
        ColumnRepair::Drop | ColumnRepair::KeepAsText => column.into(),
        ColumnRepair::Trim | ColumnRepair::TrimIfText => trimmed,
        ColumnRepair::Boolean => format!("{trimmed}::BOOLEAN"),
        ColumnRepair::Number(mark) => {
            let others = marks_in_numbers(mark);
            let size = format!("nullif(translate({column}, '{mark}{others}', '.'), '')::DOUBLE");
            format!("{size} * if(regexp_matches({column}, '[-−(]'), -1, 1)")
        }
    }
}
