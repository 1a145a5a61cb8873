//! Test results as JUnit XML, with one suite for each file.

use super::result::Tested;
use super::text;

pub(super) fn render(results: &[Tested]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuites {}>\n", counts(results));
    for tests in results.chunk_by(|a, b| a.file == b.file) {
        let file = escape(&tests[0].file);
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", counts(tests));
        xml.extend(tests.iter().map(|test| case(&file, test)));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn counts(tests: &[Tested]) -> String {
    let failures = tests.iter().filter(|test| !test.passed).count();
    format!(r#"tests="{}" failures="{failures}""#, tests.len())
}

fn case(file: &str, test: &Tested) -> String {
    let (name, line) = (escape(&test.name), test.line);
    let tag =
        format!(r#"    <testcase name="{name}" classname="{file}" file="{file}" line="{line}""#);
    let Some(first) = test.report.failures.first() else {
        return format!("{tag}/>\n");
    };
    let message = format!(
        "{}: expected {}, found {}",
        first.what, first.expected, first.actual
    );
    let (message, details) = (escape(&message), escape(&text::details(test)));
    format!("{tag}>\n      <failure message=\"{message}\">{details}</failure>\n    </testcase>\n")
}

/// XML cannot represent most control characters, so they are left out.
fn escape(text: &str) -> String {
    let legal = |c: &char| matches!(c, '\n' | '\t' | ' '..='\u{fffd}' | '\u{10000}'..);
    let text: String = text.chars().filter(legal).collect();
    let text = text.replace('&', "&amp;").replace('"', "&quot;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
