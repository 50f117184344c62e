//! The graded tasks. Each has one right answer, short enough for a slow local model.

pub const INSTRUCTIONS: &str = "Reply with the answer alone, on one line, with no explanation.";

pub struct EvalTask {
    pub name: &'static str,
    pub question: &'static str,
    pub answer: &'static str,
}

pub const TASKS: [EvalTask; 12] = [
    EvalTask {
        name: "loop",
        question: "What does this Python print?\nprint(sum(x * x for x in range(7) if x % 2))",
        answer: "35",
    },
    EvalTask {
        name: "aliasing",
        question: "What does this Python print?\na = [1, 2]\nb = a\nb += [3]\na = a + [4]\n\
                   print(len(a) * 10 + len(b))",
        answer: "43",
    },
    EvalTask {
        name: "sorting",
        question: "What does this JavaScript log?\nconsole.log([10, 9, 1, 100].sort().join('-'))",
        answer: "1-10-100-9",
    },
    EvalTask {
        name: "renaming",
        question: "Write the name maxRetryDelayMs in upper snake case.",
        answer: "MAX_RETRY_DELAY_MS",
    },
    EvalTask {
        name: "paths",
        question: "Normalise the path /srv/app/../lib/./a/b/../../c",
        answer: "/srv/lib/c",
    },
    EvalTask {
        name: "versions",
        question: "Sort these semantic versions from lowest to highest, separated by commas: \
                   1.10.0, 1.2.10, 1.2.0, 0.9.12, 1.2.9, 1.2.0-rc.1",
        answer: "0.9.12,1.2.0-rc.1,1.2.0,1.2.9,1.2.10,1.10.0",
    },
    EvalTask {
        name: "bug",
        question: "This should return the largest item. Give the number of the wrong line.\n\
                   1 def largest(xs):\n2   best = xs[0]\n3   for i in range(1, len(xs) - 1):\n\
                   4     if xs[i] > best:\n5       best = xs[i]\n6   return best",
        answer: "3",
    },
    EvalTask {
        name: "regex",
        question: "Which of these match ^a(b|cd)+e?$ ? Keep their order, separated by commas: \
                   ae, abcd, abce, acde, abb",
        answer: "abcd,acde,abb",
    },
    EvalTask {
        name: "sql",
        question: "Column x of table t holds 3, NULL, 3, 5, NULL. What does this return?\n\
                   SELECT COUNT(*) * 100 + COUNT(x) * 10 + COUNT(DISTINCT x) FROM t",
        answer: "532",
    },
    EvalTask {
        name: "shell",
        question: "What does this print in bash?\n\
                   false && printf 1 || printf 2 && printf 3; true || printf 4 && printf 5",
        answer: "235",
    },
    EvalTask {
        name: "json",
        question: "Remove the key debug, append 8080 to ports, and keep the order of the keys:\n\
                   {\"name\":\"api\",\"debug\":true,\"ports\":[80,443]}",
        answer: "{\"name\":\"api\",\"ports\":[80,443,8080]}",
    },
    EvalTask {
        name: "bits",
        question: "What is (0xB6 >> 2) ^ 0b1011 in C, in decimal?",
        answer: "38",
    },
];

impl EvalTask {
    /// The reply's last line must be the answer. Spaces, quotes and Markdown around it do not count.
    pub fn is_solved_by(&self, reply: &str) -> bool {
        let is_wrapping = |c: char| c.is_whitespace() || "`*\"'.".contains(c);
        let mut lines = reply.lines().map(|line| line.trim_matches(is_wrapping));
        let last = lines.rfind(|line| !line.is_empty()).unwrap_or_default();
        last.chars().filter(|c| !c.is_whitespace()).eq(self.answer.chars())
    }
}
