//! Headers of Markdown files, strict YAML or not.

use clyde::internals::front_matter::parse;

#[test]
fn a_description_reads_as_it_was_meant() {
    for (header, meant) in [
        ("description: Plain", "Plain"),
        ("description: Use when: it fails", "Use when: it fails"),
        ("description: \"Say \"hi\" twice\"", "Say \"hi\" twice"),
        ("description: `code` first", "`code` first"),
        ("description: [WIP] tidy up", "[WIP] tidy up"),
        ("description: One\nand two", "One and two"),
        ("description: >\n  Folded: yes\n  twice\nhint: [a] [b]", "Folded: yes twice"),
        ("Description:no space", "no space"),
        ("description: 3", "3"),
        ("description: Fix #12 in C# code", "Fix #12 in C# code"),
        ("description: Post: to #general", "Post: to #general"),
        ("description: Plain # a comment", "Plain"),
    ] {
        for line_end in ["\n", "\r\n"] {
            let text = format!("\u{feff}---\nname: n\n{header}\n--- \n\nBody\n---\n")
                .replace('\n', line_end);
            let read = parse(&text).unwrap();
            assert_eq!(read.text("description").as_deref(), Some(meant));
            assert_eq!(
                (read.text("name").unwrap().as_str(), read.body.as_str()),
                ("n", "Body\n---\n")
            );
        }
    }
}

#[test]
fn a_list_reads_the_same_however_it_is_written() {
    for list in [
        "Read, Bash(git add *, -p)",
        "Read Bash(git add *, -p)  # a comment",
        "[Read, \"Bash(git add *, -p)\"]",
        "[Read, Bash(git add *, -p)]",
        "\n  - Read\n  - Bash(git add *, -p)",
        "\n\t- Read\n\t- Bash(git add *, -p)",
    ] {
        let read = parse(&format!("---\nallowed_tools: {list}\n---\n")).unwrap();
        let tools = read.list("allowed-tools").unwrap();
        assert_eq!(
            tools.iter().map(|tool| tool.replace(", ", ",")).collect::<Vec<_>>(),
            ["Read", "Bash(git add *,-p)"]
        );
    }
}

#[test]
fn a_header_is_optional_but_a_broken_one_names_the_cause() {
    assert_eq!(parse("# Title\n").unwrap().body, "# Title\n");
    assert!(parse("---\n---\nBody").unwrap().fields.is_empty());
    assert!(parse("---\nname: n\nBody").unwrap_err().to_string().contains("closing"));
    for long in ["[".repeat(1_001), "x".repeat(70_000)] {
        let refusal = parse(&format!("---\nname: {long}\n---\n")).unwrap_err();
        assert!(refusal.to_string().contains("over the limit"));
    }
    assert!(parse("---\njust words\n---\n").unwrap_err().to_string().contains("line 1"));
}

#[test]
fn aliases_cannot_blow_a_header_up() {
    let with = |aliases| parse(&format!("---\na: &a x\nb: [{}]\n---\n", "*a, ".repeat(aliases)));
    assert_eq!(with(16).unwrap().list("b").unwrap(), ["x"; 16]);
    assert!(with(17).unwrap_err().to_string().contains("16 YAML aliases"));
    let prose = "**Q&A** && *.rs ".repeat(20);
    let read = parse(&format!("---\ndescription: Use {prose}\n---\n")).unwrap();
    assert_eq!(read.text("description").unwrap(), format!("Use {}", prose.trim_end()));
}
