use serde_json::{Value, json};

use super::{query, rows};
use crate::support::World;
use crate::tools::holds;

const CLEAN: &str =
    "id,region,amount,day\n1,North,1200.5,2024-01-15\n2,Café,30.25,2024-02-03\n3,,7.5,2024-03-28\n";

fn profile(world: &World, name: &str, content: impl AsRef<[u8]>) -> (Value, String) {
    world.write(name, content);
    let mut profile = world.run(&format!("data profile --json {name}")).ok().json();
    let notes = profile["notes"].take().to_string();
    (profile, notes)
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let world = World::new();
    let (clean, notes) = profile(&world, "clean.csv", CLEAN);
    assert_eq!(
        (&clean["sample"][0], notes.as_str()),
        (&json!([1, "North", 1200.5, "2024-01-15"]), "[]")
    );
    let semicolons = CLEAN.replace(',', ";");
    let excel = format!("\u{feff}Sales;;;\n;;;\n{};;;\n", semicolons.replace('.', ","))
        .replace('\n', "\r\n");
    for untidy in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replacen('\n', "\r\n", 2),
        format!("Sales report\n\n{CLEAN}"),
        format!("sep=;\n{semicolons}"),
        CLEAN.replace("\n2", "\n\n   \n,,,\n2"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("1200.5", "\"1,200.5\""),
        excel.replace("1200", "1.200"),
    ] {
        assert_eq!(profile(&world, "untidy.CSV", &untidy).0, clean, "{untidy}");
    }
    let wide: Vec<_> = excel.replace(';', "\t").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(profile(&world, "unicode.txt", wide).0, clean);
}

#[test]
fn tidied_files_still_join_by_their_names_and_mix_in_a_glob() {
    let world = World::new();
    world.write("in/clean.csv", CLEAN);
    world.write("in/titled.csv", format!("Sales;;;\n{}", CLEAN.replace(',', ";")));
    let joined =
        "SELECT 'é', titled.id FROM 'in/titled.csv' JOIN 'in/clean.csv' c ON titled.id = c.id + 2";
    assert_eq!(rows(&world, "", joined), json!([["é", 3]]));
    assert_eq!(rows(&world, "", "SELECT count(*), sum(id) FROM 'in/*.csv'"), json!([[6, 12]]));
}

#[test]
fn a_large_file_is_tidied_at_both_ends() {
    let world = World::new();
    world.write(
        "big.csv",
        format!("Report,\n\nn,text\n{},\n,\n", format!("1,{}\n", "x".repeat(97)).repeat(50_000)),
    );
    assert_eq!(
        rows(&world, "", "SELECT count(*), sum(n) FROM 'big.csv'"),
        json!([[50_000, 50_000]])
    );
}

/// More rows than DuckDB sniffs, and with a `padding` of 190 more bytes than clyde reads through.
fn around(middle: &str, padding: usize) -> String {
    let row = format!("1,2024-01-15,{}\n", "x".repeat(padding));
    format!("n,day,text\n{}{middle}{}", row.repeat(21_000), row.repeat(1_000))
}

#[test]
fn untidy_rows_in_the_middle_of_a_large_file_read_as_in_a_small_one() {
    let world = World::new();
    let sql = "SELECT count(*), count(text), sum(n) FROM 'big.csv'";
    for (middle, expected) in [
        (",,\n", [22_000, 22_000, 22_000]),
        ("  \n , , \n", [22_000, 22_000, 22_000]),
        (",,y\n", [22_001, 22_001, 22_000]),
        ("2,2024-01-16,y\r\n", [22_001, 22_001, 22_002]),
        ("2\n", [22_001, 22_000, 22_002]),
    ] {
        world.write("big.csv", around(middle, 190));
        assert_eq!(rows(&world, "", sql), json!([expected]), "{middle:?}");
    }
    let marked = format!("\u{feff}{}", around(",,\n", 95));
    world.write("big.csv", marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(rows(&world, "", "SELECT count(*) FROM 'big.csv'"), json!([[22_000]]));
    world.write("big.csv", around("2,2024-01-16,y,z\n", 190));
    query(&world, "", sql).exits(1).says("line 21002 has 4 fields");
}

#[test]
fn a_late_value_widens_its_column_and_is_not_cut_to_fit() {
    let world = World::new();
    for (middle, column, expected) in [
        ("1.5,2024-01-15,y\n", "n", json!(1.5)),
        ("\"1,200.5\",2024-01-15,y\n", "n", json!(1200.5)),
        ("(2.5),2024-01-15,y\n", "-n", json!(2.5)),
        ("n/a,2024-01-15,y\n", "n", json!("n/a")),
        ("1,2024-01-15 10:30:00,y\n", "day", json!("2024-01-15 10:30:00")),
    ] {
        for padding in [1, 190] {
            world.write("late.csv", around(middle, padding));
            let sql = format!("SELECT max({column}) FROM late.csv");
            assert_eq!(rows(&world, "", &sql), json!([[expected]]), "{padding}");
        }
    }
}

#[test]
fn a_column_that_fills_late_gets_the_type_of_its_values() {
    let world = World::new();
    let early = format!("{},\n", "x".repeat(200)).repeat(22_000);
    world.write("big.csv", format!("text,n\n{early}y,9\ny,10\n"));
    assert_eq!(rows(&world, "", "SELECT max(n) FROM 'big.csv'"), json!([[10]]));
    assert_eq!(rows(&world, "", "SELECT sum(n) FROM 'big.csv'"), json!([[19]]));
}

#[test]
fn dates_that_turn_ambiguous_late_are_not_guessed() {
    let world = World::new();
    let early = format!("{},01/01/2024\n", "x".repeat(200)).repeat(22_000);
    world.write("big.csv", format!("text,day\n{early}y,02/01/2024\n"));
    let answer = query(&world, "", "SELECT max(day) FROM 'big.csv'").ok().json();
    assert_eq!(answer["rows"], json!([["02/01/2024"]]));
    holds(&answer["notes"].to_string(), "the day or the month first");
}

#[test]
fn signs_and_truths_are_read_however_they_are_written() {
    let world = World::new();
    let signed =
        "n, paid, area\n1.5, TRUE,(20)\n−2, false,(30)\n\"(1,300)\", true,(40)\n4-, true,(50)\n";
    world.write("a.csv", signed);
    let sql = "SELECT sum(n), count(*) FILTER (paid), max(paid), max(area) FROM 'a.csv'";
    assert_eq!(rows(&world, "", sql), json!([[-1304.5, 3, true, "(50)"]]));
}

#[test]
fn a_late_file_of_a_glob_widens_a_column_and_an_empty_one_adds_nothing() {
    let world = World::new();
    (10..25).for_each(|number| world.write(&format!("{number}.csv"), "n,m\n1,1\n"));
    world.write("30.csv", "n,m\n0.25,1\n");
    world.write("31.csv", "");
    assert_eq!(rows(&world, "", "SELECT sum(n) FROM '*.csv'"), json!([[15.25]]));
}

#[test]
fn a_tidied_file_can_be_described_and_summarized() {
    let world = World::new();
    world.write("titled.csv", format!("Sales\n\n{CLEAN}"));
    for sql in ["DESCRIBE 'titled.csv'", "SUMMARIZE 'titled.csv'", "DESCRIBE FROM titled.csv t"] {
        assert_eq!(rows(&world, "", sql)[0][0], "id", "{sql}");
    }
}

#[test]
fn a_nameless_column_that_fills_late_in_a_large_file_is_kept() {
    let world = World::new();
    let early = format!("1,{},\n", "x".repeat(97)).repeat(50_000);
    world.write("big.csv", format!("n,text,\n{early}2,\"y\",late\n"));
    assert_eq!(rows(&world, "", "FROM 'big.csv' WHERE n = 2"), json!([[2, "y", "late"]]));
}

#[test]
fn quotes_that_first_appear_late_are_still_quotes() {
    let world = World::new();
    for width in [1, 150] {
        let early = format!("1,{}\n", "x".repeat(width)).repeat(30_000);
        world.write("late.csv", format!("n,text\n{early}2,\"y\"\n2,\"y, \"\"z\"\"\"\n"));
        let late = rows(&world, "", "SELECT text FROM 'late.csv' WHERE n = 2 ORDER BY 1");
        assert_eq!(late, json!([["y"], ["y, \"z\""]]));
    }
}

#[test]
fn what_is_ambiguous_is_named_and_not_guessed() {
    let world = World::new();
    let (dates, notes) =
        profile(&world, "a.csv", "id;day;price\n1;01/02/2024;1,234\n2;03/04/2024;5,678\n");
    assert_eq!(dates["sample"][0], json!([1, "01/02/2024", "1,234"]));
    holds(&notes, "column day, line 2");
    holds(&notes, "decimal or a thousands comma");
    holds(&profile(&world, "b.csv", format!("{CLEAN}Total,,1238.25,\n")).1, "totals row");
    holds(&profile(&world, "c.csv", CLEAN.replace("7.5", "n/a")).1, "column amount, line 4");
    holds(&profile(&world, "c.csv", "id,cost\n1,$9\n2,$10.50\n").1, "has a unit");
    world.write("d.csv", CLEAN.replace("Café", "South, West"));
    query(&world, "", "FROM 'd.csv'").exits(1).says("line 3 has 5 fields");
    world.write("e.csv", "");
    world.run("data profile e.csv").exits(1).says("empty");
}

#[test]
fn sparse_and_single_columns_lose_no_rows() {
    let world = World::new();
    for (content, count) in [
        (",value\n0,1\n1,2\n", 2),
        ("name\nAda\n\"Lovelace, Ada\"\nBob\n", 3),
        ("a,b,c,d\n1,,,\n2,,,\n", 2),
        ("a,b,c\n1,2\n3,4\n5,6,7\n", 3),
    ] {
        assert_eq!(profile(&world, "t.csv", content).0["rows"], count, "{content}");
    }
}

#[test]
fn a_file_whose_first_row_never_ends_is_not_taken_for_empty() {
    let world = World::new();
    world.write("a.csv", CLEAN);
    world.write("b.csv", format!("\"id,region\n{}", "1,North\n".repeat(600_000)));
    query(&world, "", "FROM '*.csv'").exits(1).says("b.csv").says("first row is longer");
}

#[test]
fn quotes_after_a_long_run_of_blanks_are_ordinary_characters() {
    let world = World::new();
    world
        .write("a.tsv", format!("id\tsize\n1\t{}x{}\n", " ".repeat(500_000), "\"".repeat(500_000)));
    assert_eq!(rows(&world, "", "SELECT id, length(size) FROM 'a.tsv'"), json!([[1, 500_001]]));
}

#[test]
fn a_row_that_starts_with_a_hash_is_data_unless_it_is_too_short_to_be_one() {
    let world = World::new();
    for (content, expected) in [
        ("order,n\n#1001,2\n#1002,3\n1003,4\n", json!([["#1001", 2], ["#1002", 3], ["1003", 4]])),
        ("# made by x\na,n\n#N/A,1\n2,2\n3,3\n", json!([["#N/A", 1], ["2", 2], ["3", 3]])),
        ("n\n#1\n2\n3\n", json!([["#1"], ["2"], ["3"]])),
        ("# made\nSales\n# by x\n\na,n\n1,2\n# note\n3,4\n", json!([[1, 2], [3, 4]])),
    ] {
        world.write("a.csv", content);
        assert_eq!(rows(&world, "", "FROM 'a.csv'"), expected, "{content}");
    }
    holds(&profile(&world, "a.csv", "a,n\n1,2\n# note\n3,4\n").1, "start with #, such as line 3");
    let sql = "SELECT count(*), max(n::VARCHAR), min(n::VARCHAR) FROM 'big.csv'";
    for padding in [1, 190] {
        world.write("big.csv", around("#2,2024-01-16,y\n", padding));
        assert_eq!(rows(&world, "", sql), json!([[22_001, "1", "#2"]]));
        world.write("big.csv", around("# note\n", padding));
        assert_eq!(rows(&world, "", sql), json!([[22_000, "1", "1"]]));
    }
}

#[test]
fn apostrophes_join_no_rows() {
    let world = World::new();
    world.write("a.csv", "id,text\n1,'Tis so\n2,the boys'\n3,x\n");
    let texts = json!([["'Tis so"], ["the boys'"], ["x"]]);
    assert_eq!(rows(&world, "", "SELECT text FROM 'a.csv'"), texts);
    world.write("a.csv", "id,text\n1,'a'\n2,'b'\n");
    assert_eq!(rows(&world, "", "SELECT text FROM 'a.csv'"), json!([["a"], ["b"]]));
}

#[test]
fn a_short_year_is_not_taken_for_the_day() {
    let world = World::new();
    for (first, second, format) in [
        ("15/01/24", "20/02/24", "'%d/%m/%y') or '%y/%m/%d'"),
        ("01.02.24", "03.04.24", "'%d.%m.%y') or '%y.%m.%d'"),
        ("15-01-24 10:30", "20-02-24 11:00", "'%d-%m-%y') or '%y-%m-%d'"),
        ("01-02-99", "03-04-99", "'%d-%m-%y') or '%m-%d-%y'"),
    ] {
        let (found, notes) = profile(&world, "a.csv", format!("n,day\n1,{first}\n2,{second}\n"));
        assert_eq!(found["sample"], json!([[1, first], [2, second]]));
        holds(&notes, format);
    }
    for (day, expected) in [("1/15/24", "2024-01-15"), ("15/01/99", "1999-01-15")] {
        let (found, notes) = profile(&world, "a.csv", format!("n,day\n1,{day}\n"));
        assert_eq!((&found["sample"], notes.as_str()), (&json!([[1, expected]]), "[]"));
    }
}

#[test]
fn years_can_name_columns() {
    let world = World::new();
    for title in ["", "Sales,,\n"] {
        world.write("a.csv", format!("{title}region,2023,2024\nNorth,1,2\nSouth,3,4\n"));
        assert_eq!(rows(&world, "", "SELECT sum(\"2024\") FROM 'a.csv'"), json!([[6]]));
    }
    world.write("a.csv", "Ada,1950,2020\nBob,1960,2021\n");
    assert_eq!(rows(&world, "", "SELECT count(*) FROM 'a.csv'"), json!([[2]]));
}

#[test]
fn blanks_after_separators_change_no_type_and_no_value() {
    let world = World::new();
    let clean = "id,amount,day,zip,street\n1,2.5,2024-01-15,01234,1 High St\n2,,,90210,2 Low St\n";
    let padded = profile(&world, "padded.csv", clean.replace(',', ", "));
    assert_eq!(padded.0["sample"][0], json!([1, 2.5, "2024-01-15", "01234", "1 High St"]));
    assert_eq!(padded, profile(&world, "clean.csv", clean));
}

#[test]
fn what_cannot_be_read_as_a_table_gets_a_next_step() {
    let world = World::new();
    world.write("in/app.log", CLEAN);
    world.run("data profile in").exits(1).says("is a folder").says("'in/*.csv'");
    world.run("data profile in/app.log").exits(1).says("read_csv('in/app.log')");
    assert_eq!(rows(&world, "", "SELECT count(*) FROM read_csv('in/app.log')"), json!([[3]]));
    let database = rusqlite::Connection::open(world.path("app.db")).unwrap();
    database.execute_batch("CREATE TABLE t (n)").unwrap();
    query(&world, "", "FROM 'app.db'").exits(1).says("--database FILE");
}

#[test]
fn a_json_array_behind_a_byte_order_mark_is_rows_all_the_same() {
    let (world, clean) = (World::new(), r#" [{"n": 1}, {"n": 2}]"#);
    let marked = profile(&world, "marked.json", format!("\u{feff}{clean}"));
    assert_eq!(marked, profile(&world, "clean.json", clean));
    assert_eq!(rows(&world, "", "SELECT count(*), sum(n) FROM '*.json'"), json!([[4, 6]]));
}

#[test]
fn one_column_of_decimal_commas_is_named_as_ambiguous() {
    let world = World::new();
    world.write("a.csv", "price\n1,5\n2,25\n");
    world.run("data profile a.csv").ok().says("may be decimal");
    let sql = "SELECT sum(price) FROM read_csv('a.csv', delim = ';', decimal_separator = ',')";
    assert_eq!(rows(&world, "", sql), json!([[3.75]]));
}

#[test]
fn types_and_notes_depend_on_neither_size_nor_compression() {
    use std::io::Write;
    let world = World::new();
    let filler = |rows| format!("100001,{},1\n", "w".repeat(180)).repeat(rows);
    let text = |rows| format!("id,name,n\n{0}00042, padded ,n/a\n{0}", filler(rows));
    world.write("small.csv", text(3));
    world.write("large.csv", text(21_000));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text(3).as_bytes()).unwrap();
    world.write("small.csv.gz", packed.finish().unwrap());
    let frame = |part: &[u8]| zstd::encode_all(part, 1).unwrap();
    world
        .write("small.csv.zst", text(3).as_bytes().chunks(300).flat_map(frame).collect::<Vec<_>>());
    for file in ["small.csv", "large.csv", "small.csv.gz", "small.csv.zst"] {
        let sql = format!("SELECT id, name FROM '{file}' WHERE id::INT = 42");
        let answer = query(&world, "", &sql).ok().json();
        assert_eq!(answer["rows"], json!([["00042", "padded"]]), "{file}");
        assert!(answer["notes"][0].as_str().unwrap().contains("\"n/a\" is not a number"), "{file}");
    }
    world.write("late.jsonl", "{\"a\":1}\n".repeat(30_000) + "{\"a\":1.5,\"b\":2}\n");
    assert_eq!(rows(&world, "", "SELECT max(a), max(b) FROM 'late.jsonl'"), json!([[1.5, 2]]));
}

#[test]
fn a_large_file_is_examined_again_only_once_it_has_changed() {
    let world = World::new();
    let save = |odd: &str| {
        let filler = format!("1,{}\n", "w".repeat(500)).repeat(2_500);
        world.write("a.csv", format!("n,text\n{filler}{odd},w\n"));
        world.sh("touch -t 202001010000 a.csv");
    };
    let notes =
        || query(&world, "", "SELECT count(*) FROM 'a.csv'").ok().json()["notes"].to_string();
    save("n/a");
    assert!(notes().contains("n/a"));
    world.sh("sed -i.old 's/not a number/remembered/' ~/.clyde/cache/data/*.json");
    assert!(notes().contains("remembered"));
    save("n/b");
    assert!(notes().contains("n/b"));
}
