//! Checks the relative links of the README, the changelog and every page under `docs/`.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::repository;

#[derive(Default)]
struct Outline {
    anchors: Vec<String>,
    links: Vec<String>,
}

impl Outline {
    fn of(page: &Path) -> Self {
        let markdown = std::fs::read_to_string(page).unwrap();
        let (mut outline, mut heading) = (Self::default(), String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    outline.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(text) | Event::Code(text) => heading.push_str(&text),
                Event::End(TagEnd::Heading(_)) => outline.anchors.push(anchor(&heading)),
                _ => {}
            }
        }
        outline
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let is_dropped = |it: char| !it.is_alphanumeric() && !" -_".contains(it);
    heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")
}

fn docs() -> Vec<PathBuf> {
    let files = std::fs::read_dir(repository().join("docs")).unwrap().map(|it| it.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    target.exists()
        && (anchor.is_empty() || Outline::of(&target).anchors.iter().any(|it| it == anchor))
}

#[test]
fn every_relative_link_and_anchor_exists() {
    let mut broken = Vec::new();
    for page in
        docs().into_iter().chain(["README.md", "CHANGELOG.md"].map(|it| repository().join(it)))
    {
        let links = Outline::of(&page).links.into_iter().filter(|link| !link.contains("://"));
        let dead = links.filter(|link| !leads_somewhere(&page, link));
        broken.extend(dead.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let links = Outline::of(&repository().join("README.md")).links;
    let mut unlisted = docs();
    unlisted.retain(|page| !links.iter().any(|link| repository().join(link) == *page));
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}
