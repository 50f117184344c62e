//! Columns that DuckDB would read wrongly, or by a guess.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ColumnRepair {
    /// A nameless, empty column, left by a separator at the end of each row.
    Drop,
    Trim,
    /// The values start with digits, and may be dates, whose blanks DuckDB overlooks by itself.
    TrimIfText,
    /// `true` and `false` with blanks around them.
    Boolean,
    /// Numbers with this decimal mark, and perhaps marks between thousands or an odd minus sign.
    Number(char),
    /// The column's values can be read in two ways, so neither is chosen.
    KeepAsText,
}

/// A type that DuckDB would force other values into without a word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NarrowType {
    /// Few enough digits that a double holds them exactly.
    Whole,
    Day,
    /// No value was seen, and DuckDB takes such a column for text.
    Empty,
}

/// Values of one shape have the same effect on their column's type and repair.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ValueShape {
    Empty,
    Word,
    Boolean,
    Digits { has_leading_zero: bool, is_long: bool },
    Figures { marks: u8, fits: [bool; 2], swaps: Option<bool>, year_may_lead: bool },
}

const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];
const UNITS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];
const EXACT_DIGITS: usize = 15;

impl NarrowType {
    pub fn of<'a>(values: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut kinds = values.filter(|value| !value.is_empty()).map(|value| {
            if value.len() <= EXACT_DIGITS && value.parse::<i64>().is_ok() {
                return Some(Self::Whole);
            }
            (value.len() == 10 && value.parse::<jiff::civil::Date>().is_ok()).then_some(Self::Day)
        });
        kinds.next().unwrap_or(Some(Self::Empty)).filter(|it| kinds.all(|kind| kind == Some(*it)))
    }
}

impl ValueShape {
    pub fn of(value: &str) -> Self {
        let plain = value.strip_prefix(['-', '+']).unwrap_or(value);
        if value.is_empty() {
            Self::Empty
        } else if is_boolean(value) {
            Self::Boolean
        } else if !unsigned(value).starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            Self::Word
        } else if is_digits(plain) {
            Self::Digits {
                has_leading_zero: has_leading_zero(plain),
                is_long: plain.len() > EXACT_DIGITS,
            }
        } else {
            let mark = |byte| 1 << b".,-/:+ ".iter().position(|it| *it == byte).unwrap_or(7);
            let marks = plain.bytes().filter(|byte| !byte.is_ascii_digit()).map(mark);
            Self::Figures {
                marks: marks.fold(0, |all, one: u8| all | one),
                fits: ['.', ','].map(|mark| fits(value, mark)),
                swaps: swaps(value),
                year_may_lead: year_may_lead(value),
            }
        }
    }
}

/// What else than digits may stand in the numbers with this decimal mark.
pub fn marks_in_numbers(mark: char) -> String {
    String::from_iter([other_mark(mark)].into_iter().chain(SPACES)) + "-−()"
}

/// Accounts write a negative number as `(5)` or `5-`, and typesetters as `−5`.
fn unsigned(value: &str) -> &str {
    let in_brackets = || value.strip_prefix('(')?.strip_suffix(')');
    let rest = value.strip_prefix(['-', '+', '−']).or_else(|| value.strip_suffix('-'));
    rest.or_else(in_brackets).unwrap_or(value)
}

fn is_boolean(value: &str) -> bool {
    ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

pub fn is_padded(field: &str) -> bool {
    field.trim_matches(' ').len() < field.len() && !field.trim_start().starts_with('"')
}

fn is_digits(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_leading_zero(value: &str) -> bool {
    value.len() > 1 && value.starts_with('0') && is_digits(value)
}

/// An apostrophe that opens a field and does not close it, as in `'Tis`, is no quote.
pub fn has_open_apostrophe(field: &str) -> bool {
    field.trim().strip_prefix('\'').is_some_and(|rest| !rest.ends_with('\''))
}

/// A raw field without its quotes and the blanks around it.
pub fn content(field: &str) -> &str {
    field.trim().trim_matches('"').trim()
}

pub fn is_number(value: &str) -> bool {
    value.parse::<f64>().is_ok() || fits(value, '.') || fits(value, ',')
}

fn other_mark(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

/// Whether this is a number when `mark` is the decimal mark.
fn fits(value: &str, mark: char) -> bool {
    let value = unsigned(value);
    let (whole, fraction) = value.split_once(mark).unwrap_or((value, "0"));
    let mut groups = whole.split(|c| c == other_mark(mark) || SPACES[1..].contains(&c));
    let first = groups.next().unwrap_or_default();
    let leads_groups = first.len() <= 3 && !first.starts_with('0');
    is_digits(first)
        && is_digits(fraction)
        && groups.all(|it| leads_groups && it.len() == 3 && is_digits(it))
}

/// Whether a date such as 03/04/2024 has a different meaning with day and month swapped, or `None`
/// if it is not a date that could be read both ways.
fn swaps(value: &str) -> Option<bool> {
    let mut parts = value.split(['/', '-', '.', ' ']);
    let mut small = || {
        let part = parts.next().filter(|it| it.len() <= 2)?;
        part.parse::<u8>().ok().filter(|it| (1..=12).contains(it))
    };
    let (first, second) = (small()?, small()?);
    let year = parts.next().filter(|year| year.len() == 4 || year.len() == 2)?;
    // Dates with dots put the day first wherever they are used.
    year.parse::<u16>().ok().map(|_| first != second && !value.contains(&format!(".{year}")))
}

/// Whether a date such as 15/01/24 may start with its year, which is how DuckDB would read it.
fn year_may_lead(value: &str) -> bool {
    let date = value.split(' ').next().unwrap_or_default();
    let mut parts = date.split(['/', '-', '.']);
    let mut next_in = |range: RangeInclusive<u8>| {
        parts.next().filter(|it| it.len() <= 2 && it.parse().is_ok_and(|it| range.contains(&it)))
    };
    // 1.2.3 is a version, to DuckDB too.
    let last = next_in(1..=31).and(next_in(1..=12)).and(next_in(1..=31));
    last.is_some_and(|last| last.len() == 2 || !date.contains('.')) && parts.next().is_none()
}

/// What a column needs, and what to tell the user. `cells` are raw fields with their lines.
pub fn examine(
    name: &str,
    cells: &[(usize, &str)],
    separator: Option<char>,
) -> (Option<ColumnRepair>, Option<String>) {
    let values = cells.iter().map(|&(line, cell)| (line, content(cell)));
    let values: Vec<_> = values.filter(|(_, value)| !value.is_empty()).collect();
    if values.is_empty() {
        return ((name.is_empty() && !cells.is_empty()).then_some(ColumnRepair::Drop), None);
    }
    let all = |test: &dyn Fn(&str) -> bool| values.iter().all(|(_, value)| test(value));
    let find = |test: &dyn Fn(&str) -> bool| values.iter().find(|(_, value)| test(value));
    let note_on = |(line, value): &(usize, &str), remark: &str| {
        Some(format!("column {name}, line {line}: {:?} {remark}", text::clip(value, 40)))
    };

    // With brackets on every value, they are more likely labels or area codes.
    let is_numeric = !all(&|it| it.ends_with([')', '-']));
    let [point, comma] = ['.', ','].map(|mark| is_numeric && all(&|it| fits(it, mark)));
    // Where commas separate the fields, they are not the decimal mark.
    if let Some(marked) =
        find(&|it| it.contains(',')).filter(|_| point && comma && separator != Some(','))
    {
        let remark = "may have a decimal or a thousands comma, so the column stays text; \
                      choose with read_csv(FILE, decimal_separator = ',') or thousands = ','";
        return (Some(ColumnRepair::KeepAsText), note_on(marked, remark));
    }
    let odd = find(&|it| it.parse::<f64>().is_err()).filter(|_| point || comma);
    let repair = odd.map(|_| ColumnRepair::Number(if point { '.' } else { ',' }));
    if let Some(dotted) =
        find(&|it| it.contains('.')).filter(|_| point && comma && separator == Some(';'))
    {
        let remark = "is read with a decimal point; if points mark thousands, use \
                      read_csv(FILE, decimal_separator = ',', thousands = '.')";
        return (repair, note_on(dotted, remark));
    }
    if let Some(odd) = odd {
        let remark = match (unsigned(odd.1).parse::<f64>(), point) {
            (_, false) => "is read as a number with a decimal comma",
            (Ok(_), true) => "is read as a negative number",
            (Err(_), true) => "is read as a number with marks between thousands",
        };
        return (repair, note_on(odd, remark));
    }
    let swapping = find(&|it| swaps(it) == Some(true)).filter(|_| all(&|it| swaps(it).is_some()));
    if let Some(date) = swapping.or(values.first().filter(|_| all(&year_may_lead))) {
        let mark = date.1.chars().find(|c| !c.is_ascii_digit()).unwrap_or('/');
        let is_long = date.1.split([mark, ' ']).nth(2).is_some_and(|year| year.len() == 4);
        let year = if is_long { "%Y" } else { "%y" };
        let (other, order) = match swapping {
            Some(_) => ("month", ["%m", "%d", year]),
            None => ("year", [year, "%m", "%d"]),
        };
        let remark = format!(
            "may have the day or the {other} first, so the column stays text; \
             choose with strptime(COLUMN, '%d{mark}%m{mark}{year}') or '{}'",
            order.join(&mark.to_string())
        );
        return (Some(ColumnRepair::KeepAsText), note_on(date, &remark));
    }
    let numbers = values.iter().filter(|(_, value)| is_number(value)).count();
    let stray = find(&|it| !is_number(it)).filter(|_| numbers * 3 >= values.len() * 2);
    let with_unit = find(&|it| it.contains(UNITS))
        .filter(|_| all(&|it| is_number(it.replace(UNITS, "").trim())));
    let note = match with_unit {
        Some(value) => {
            note_on(value, "has a unit, so the column is text; use replace and TRY_CAST")
        }
        None => {
            stray.and_then(|it| note_on(it, "is not a number, so the column is text; use TRY_CAST"))
        }
    };
    // DuckDB overlooks blanks around numbers by itself.
    let needs_trim = cells.iter().any(|(_, cell)| is_padded(cell))
        && !all(&|it| is_number(it) && !has_leading_zero(it));
    let trim = || match all(&|it| it.starts_with(|c: char| c.is_ascii_digit()) || is_number(it)) {
        true => ColumnRepair::TrimIfText,
        false if all(&is_boolean) => ColumnRepair::Boolean,
        false => ColumnRepair::Trim,
    };
    (needs_trim.then(trim), note)
}
