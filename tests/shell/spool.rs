use clyde::internals::process::Spool;
use proptest::prelude::*;

use crate::support::seeded;

fn spool_of(text: &str, chunk: usize) -> Spool {
    let mut spool = Spool::default();
    text.as_bytes().chunks(chunk).for_each(|bytes| spool.push(bytes));
    spool
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn pages_add_up_to_the_text_and_split_no_character(
        lines in 0..30_000usize, chunk in 100..200_000usize, limit in 2_000..90_000u64,
    ) {
        let text: String = (0..lines).map(|line| format!("{line}é語🦀\n")).collect();
        let spool = spool_of(&text, chunk);
        let mut read = String::new();
        while read.len() < text.len() {
            let page = spool.page(read.len() as u64, limit);
            prop_assert!(!page.is_empty() && page.end - page.start <= limit);
            read += &spool.text(page);
        }
        prop_assert!(read == text);

        let excerpt = spool.excerpt(0, limit, |_| String::new());
        match excerpt.split_once("\n[… ") {
            None => prop_assert!(excerpt == text),
            Some((head, rest)) => {
                let (left_out, tail) = rest.split_once(" bytes left out …]\n").unwrap();
                prop_assert!(text.starts_with(head) && text.ends_with(tail));
                prop_assert!((head.len() + tail.len()) as u64 <= limit);
                prop_assert_eq!(head.len() + left_out.parse::<usize>()? + tail.len(), text.len());
            }
        }
    }
}

#[test]
fn past_the_cap_a_page_skips_to_the_tail() {
    let spool = spool_of(&format!("start{}end", "x".repeat(20 << 20)), 1 << 20);
    assert_eq!(spool.text(spool.page(0, 6)), "startx");
    let page = spool.page(18 << 20, 1 << 20);
    assert!(page.start > 19 << 20);
    assert!(spool.text(page).ends_with("xend"));
}
