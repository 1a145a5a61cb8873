//! A preview as Markdown, for a pull request's comment.
//!
//! Whoever wrote the code chose its addresses and error text. All such text goes in a code span, or
//! in a fenced block behind a prefix, where it cannot be a link, a mention or one of GitLab's commands.

use super::explanation::{answer, voter};
use super::plan::{self, Excerpt};
use super::preview::{Outcome, Preview, Reviewed};
use crate::lifecycle::errors::printable;

/// How many bytes each part may take. Together they stay under GitHub's 65,536 characters.
const MAX_CHANGES: usize = 30_000;
const MAX_LIST: usize = 10_000;
/// A longer list of changes is folded.
const MAX_UNFOLDED: usize = 25;
const LONGEST_LINE: usize = 600;

/// The whole comment.
pub fn preview(preview: &Preview) -> String {
    let mark = if preview.passes() { "✅" } else { "❌" };
    let (stack, headline) = (code(&preview.stack), preview.headline());
    let mut text = format!("### {mark} Stack {stack}\n\n**{headline}.**\n\n");
    match &preview.outcome {
        Outcome::Failed(why) => {
            let lines = why.lines().map(|line| format!("| {line}"));
            text += &format!("```text\n{}```\n\n", fit(lines, MAX_LIST, 0, "|"));
        }
        Outcome::NoChanges => {}
        Outcome::Reviewed(it) => text += &(changes(it) + &policies(it)),
    }
    let commit = preview.commit.iter().map(|it| format!("{it:.12}"));
    let commit = String::from_iter(commit.map(|it| format!(" at {}", code(&it))));
    let (reference, run) = (code(&preview.reference), code(&preview.run));
    text + &format!(
        "Planned {reference}{commit} in Run {run}. If the branch is behind, this plan also undoes what it lacks. A preview is never applied.\n"
    )
}

fn changes(it: &Reviewed) -> String {
    let all = Excerpt::of(&it.plan, usize::MAX);
    let changes = all.changes.iter().map(|change| {
        let (verb, resource) = plan::describe(change);
        let paths = change.attributes.iter().filter(|paths| !paths.is_empty());
        let paths = String::from_iter(paths.map(|paths| format!("  ({})", paths.join(", "))));
        format!(
            "{:<3} {verb:<8} {resource}{paths}",
            plan::sign(change.action)
        )
    });
    let moves = (all.moves.iter()).map(|it| format!(" -> move     {} to {}", it.from, it.to));
    let lines = Vec::from_iter(changes.chain(moves));
    let count = lines.len();
    let block = format!(
        "```diff\n{}```\n\n",
        fit(lines, MAX_CHANGES, all.omitted, "#")
    );
    match count {
        0 => String::new(),
        1..=MAX_UNFOLDED => block,
        _ => format!("<details><summary>Changes</summary>\n\n{block}</details>\n\n"),
    }
}

fn policies(it: &Reviewed) -> String {
    let votes = (it.votes.iter()).map(|vote| item(&voter(vote), &answer(vote)));
    let found = it.findings.list.iter();
    let found = found.map(|it| item(&it.source(), &it.finding.to_string()));
    let warnings = it.plan.warnings.iter().map(|it| item("warning", it));
    let findings = Vec::from_iter(found.chain(warnings));
    let mut text = format!(
        "**Policies would answer**\n\n{}\n",
        fit(votes, MAX_LIST, 0, "-")
    );
    if !findings.is_empty() {
        let list = fit(findings, MAX_LIST, it.findings.omitted, "-");
        text += &format!("**Findings**\n\n{list}\n");
    }
    text
}

fn item(source: &str, text: &str) -> String {
    format!("- {}: {}", code(source), code(text))
}

/// The lines that fit in `room`, and then one that counts the rest.
fn fit(lines: impl IntoIterator<Item = String>, room: usize, omitted: u64, prefix: &str) -> String {
    let (mut text, mut left_out) = (String::new(), 0);
    for line in lines {
        match left_out == 0 && text.len() + line.len() < room {
            true => text += &(line.replace(['\n', '\r'], " ") + "\n"),
            false => left_out += 1,
        }
    }
    if let more @ 1.. = omitted.saturating_add(left_out) {
        text += &format!("{prefix} and {more} more\n");
    }
    text
}

/// A code span, whose delimiter is longer than any run of backticks in the text.
fn code(text: &str) -> String {
    let text = printable(text, LONGEST_LINE);
    match text.split(|c| c != '`').map(str::len).max() {
        Some(longest @ 1..) => format!("{0} {text} {0}", "`".repeat(longest + 1)),
        // Two backticks would open a span, and close the next one early.
        _ if text.is_empty() => "` `".to_owned(),
        _ => format!("`{text}`"),
    }
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
    use runwarden_sdk::{Action, Answer, Change, ChangeAction, Finding};

    use super::*;
    use crate::lifecycle::{Findings, Vote, summarize};

    const MARKUP: &str = "`x``\n```\n/merge\r/close <img src=x> [a](b) @all #1 **EVIL**";

    fn of(markup: &str, outcome: Outcome) -> String {
        preview(&Preview {
            stack: "team/net".into(),
            run: "net-1".into(),
            reference: markup.lines().next().unwrap_or_default().into(),
            commit: markup.lines().nth(1).map(Into::into),
            outcome,
        })
    }

    fn reviewed(markup: &str, changes: usize) -> Outcome {
        let change = |n| Change::new(ChangeAction::Delete, format!("a.b{n}[\"{markup}\"]"), "a");
        let mut answer = Answer::new(Action::Hold).because(markup);
        answer.findings = vec![Finding::warning(markup); changes.min(500)];
        let vote = Vote::new("strict", Ok(answer));
        let mut plan = summarize((0..changes).map(change).collect());
        plan.warnings.push(markup.into());
        Outcome::Reviewed(Box::new(Reviewed {
            findings: Findings::of(std::slice::from_ref(&vote), &Default::default()),
            votes: vec![vote.clone()],
            winner: vote,
            plan,
        }))
    }

    /// Checks with a Markdown parser that the author's text is only in code. Returns how often it is.
    fn times_in_code(text: &str) -> usize {
        let (mut in_block, mut in_code) = (false, 0);
        for event in Parser::new_ext(text, Options::all()) {
            match event {
                Event::Start(Tag::CodeBlock(_)) => in_block = true,
                Event::End(TagEnd::CodeBlock) => in_block = false,
                Event::Code(code) => in_code += code.matches("EVIL").count(),
                Event::Text(code) if in_block => in_code += code.matches("EVIL").count(),
                _ => {}
            }
        }
        assert_eq!(in_code, text.matches("EVIL").count(), "{text}");
        assert!(!text.contains("\n/") && !text.contains('\r'), "{text}");
        in_code
    }

    #[test]
    fn a_huge_plan_fits_in_a_comment_and_says_what_is_left_out() {
        let text = of(MARKUP, reviewed(MARKUP, 10_000));
        assert!(times_in_code(&text) > 100);
        let listed = text.matches("delete   a.b").count();
        assert!(text.len() < 65_536 && listed > 100);
        assert!(text.contains(&format!("# and {} more", 10_000 - listed)));
        assert!(text.contains("**10000 to delete; refused by strict.**"));
    }

    mod fuzz {
        use super::*;
        use crate::fuzz::fuzz_text;

        #[test]
        fn a_markdown_parser_finds_the_authors_text_only_in_code() {
            fuzz_text(&[MARKUP, "[EVIL](a)\n`<b>EVIL", "\nEVIL`"], |markup| {
                let outcomes = [reviewed(markup, 2), Outcome::Failed(markup.into())];
                let times = outcomes.map(|outcome| times_in_code(&of(markup, outcome)));
                (!times.contains(&0)).then_some(())
            });
        }
    }
}
