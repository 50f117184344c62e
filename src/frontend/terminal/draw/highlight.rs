//! Colours code by its comments, strings, numbers and keywords. Sixteen colours cannot show more,
//! and a grammar would take longer to load than an interrupt may wait.

use super::line::{CYAN, DIM, GREEN, Line, MAGENTA, PLAIN, RED, TextStyle};

struct Syntax {
    names: &'static str,
    comment: &'static str,
    /// What opens and closes a comment or string that may span lines.
    spans: &'static [DelimitedSpan],
    quotes: &'static str,
    keywords: &'static str,
}

type DelimitedSpan = (&'static str, &'static str, TextStyle);

const C_COMMENT: DelimitedSpan = ("/*", "*/", DIM);
const C_LIKE: Syntax =
    Syntax { names: "", comment: "//", spans: &[C_COMMENT], quotes: "\"'", keywords: "" };
const SCRIPT: Syntax = Syntax { comment: "#", spans: &[], ..C_LIKE };
const CONSTANTS: &str = "true false null nil undefined";

#[rustfmt::skip]
const LANGUAGES: &[Syntax] = &[
    Syntax { names: "rust rs", quotes: "\"", keywords: "as async await break const continue \
        crate dyn else enum extern fn for if impl in let loop match mod move mut pub ref return \
        self static struct super trait type unsafe use where while", ..C_LIKE },
    Syntax { names: "javascript js jsx mjs typescript ts tsx",
        spans: &[C_COMMENT, ("`", "`", GREEN)], keywords: "as async await break case catch class \
        const continue default delete do else enum export extends finally for from function if \
        implements import in instanceof interface let new of private public readonly return static \
        super switch this throw try type typeof var void while yield", ..C_LIKE },
    Syntax { names: "go golang", spans: &[C_COMMENT, ("`", "`", GREEN)], keywords: "break case \
        chan const continue default defer else fallthrough for func go goto if import interface \
        map package range return select struct switch type var", ..C_LIKE },
    Syntax { names: "c h cpp c++ cc hpp objc java csharp cs c# kotlin kt scala swift dart php \
        zig groovy proto", keywords: "abstract auto bool boolean break case catch char class const \
        continue def default define delete do double else enum extends extern final finally float \
        fn for foreach fun func function guard if implements import in include int interface let \
        long namespace new override package private protected pub public return short sizeof \
        static struct super switch template this throw throws try typedef union unsigned using val \
        var virtual void when while", ..C_LIKE },
    Syntax { names: "python py python3",
        spans: &[("\"\"\"", "\"\"\"", GREEN), ("'''", "'''", GREEN)], keywords: "and as assert \
        async await break case class continue def del elif else except finally for from global if \
        import in is lambda match nonlocal not or pass raise return try while with yield", ..SCRIPT },
    Syntax { names: "ruby rb elixir ex perl r julia", keywords: "and begin case class def \
        defmodule defp do else elsif end ensure fn for function if in module my next not or \
        require rescue return self sub then unless until use when while yield", ..SCRIPT },
    Syntax { names: "sh bash zsh fish shell console make makefile", keywords: "case do done elif \
        else esac exit export fi for function if in local return set source then until while",
        ..SCRIPT },
    Syntax { names: "dockerfile docker", keywords: "ADD ARG AS CMD COPY ENTRYPOINT ENV EXPOSE \
        FROM LABEL RUN USER VOLUME WORKDIR", ..SCRIPT },
    Syntax { names: "sql sqlite postgresql mysql", comment: "--", keywords: "alter and as asc by \
        case create delete desc distinct drop else end exists from group having in index inner \
        insert into is join key left like limit not on or order primary references select set \
        table then union update values when where with", ..C_LIKE },
    Syntax { names: "lua haskell hs elm", comment: "--", spans: &[], quotes: "\"", keywords: "and \
        case class data do else elseif end for function if import in instance let local module not \
        of or return then type where while" },
    Syntax { names: "toml yaml yml ini conf env hcl terraform nix graphql", ..SCRIPT },
    Syntax { names: "json jsonc json5 jsonl", ..C_LIKE },
    Syntax { names: "css scss less", comment: "", ..C_LIKE },
    Syntax { names: "html xml svg vue svelte", comment: "", spans: &[("<!--", "-->", DIM)],
        quotes: "\"", keywords: "" },
];

#[derive(Clone, Default)]
pub struct Highlighter {
    language: Option<&'static Syntax>,
    is_diff: bool,
    open: Option<DelimitedSpan>,
}

impl Highlighter {
    /// `info` is what follows a code fence, such as `rust` or `py title="a.py"`.
    pub fn of(info: &str) -> Self {
        let name = info.split([' ', ',', ':', '{']).next().unwrap_or_default().to_lowercase();
        let language = LANGUAGES.iter().find(|language| lists(language.names, &name));
        Self { language, is_diff: lists("diff patch", &name), open: None }
    }

    pub fn knows_language(&self) -> bool {
        self.language.is_some()
    }

    pub fn line(&mut self, code: &str, base: TextStyle) -> Line {
        let Some(language) = self.language else {
            // With no colour at all, a block of code could be taken for prose.
            return Line::of(code, base | if self.is_diff { diff_style(code) } else { CYAN });
        };
        let (mut line, mut rest, mut after_space) = (Line::default(), code, true);
        while let Some(first) = rest.chars().next() {
            let (length, style) = self.token(language, rest, first, after_space);
            let token;
            (token, rest) = rest.split_at(length);
            line.push(token, base | style);
            after_space = first.is_whitespace();
        }
        line
    }

    /// The length and style of the token that starts the code.
    fn token(&mut self, of: &Syntax, code: &str, first: char, spaced: bool) -> (usize, TextStyle) {
        if let Some((_, close, style)) = self.open {
            let end = code.find(close).map(|at| at + close.len());
            self.open = self.open.filter(|_| end.is_none());
            return (end.unwrap_or(code.len()), style);
        }
        if first.is_alphanumeric() || first == '_' {
            let word =
                code.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or(code);
            let ignores_case = lists(of.names, "sql");
            let style = match word {
                _ if lists(of.keywords, word) => MAGENTA,
                _ if ignores_case && lists(of.keywords, &word.to_lowercase()) => MAGENTA,
                _ if first.is_ascii_digit() || lists(CONSTANTS, word) => CYAN,
                _ if first.is_uppercase() && !of.keywords.is_empty() => CYAN,
                _ => PLAIN,
            };
            return (word.len(), style);
        }
        if let Some(span) = of.spans.iter().find(|(open, ..)| code.starts_with(open)) {
            self.open = Some(*span);
            return (span.0.len(), span.2);
        }
        if !of.comment.is_empty() && code.starts_with(of.comment) && (spaced || first != '#') {
            return (code.len(), DIM);
        }
        if of.quotes.contains(first) {
            let mut escaped = false;
            let closes = |c| {
                let is_literal = escaped;
                escaped = !is_literal && c == '\\';
                !is_literal && c == first
            };
            return (code[1..].find(closes).map_or(code.len(), |at| at + 2), GREEN);
        }
        let is_character = matches!(code.as_bytes(), [b'\'', _, b'\'', ..]);
        if is_character { (3, GREEN) } else { (first.len_utf8(), PLAIN) }
    }
}

pub fn diff_style(line: &str) -> TextStyle {
    match line.as_bytes().first() {
        Some(b'+') => GREEN,
        Some(b'-') => RED,
        Some(b'@') => DIM,
        _ => PLAIN,
    }
}

fn lists(words: &str, word: &str) -> bool {
    !word.is_empty() && words.contains(word) && words.split(' ').any(|listed| listed == word)
}
