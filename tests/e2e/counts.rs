//! The suite's counts are honest: a test that passes has run, and one that cannot run is ignored.

use std::path::{Path, PathBuf};

use runwarden_tests::tools::{repo_path, run};

/// All that is in these folders is test code. Elsewhere, only functions marked as tests are.
const SUITES: [&str; 2] = ["tests/e2e", "host/tests"];

#[test]
fn no_test_passes_by_returning_early() {
    let mut found = Vec::new();
    for file in rust_files(&repo_path("")) {
        let is_suite = SUITES.iter().any(|it| file.starts_with(repo_path(it)));
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = early_returns(&text, is_suite).into_iter();
        found.extend(lines.map(|line| format!("{}:{line}", file.display())));
    }
    assert!(
        found.is_empty(),
        "a test that returns early counts as passed. Let it fail, or mark it `ignore`: {found:#?}"
    );
}

#[test]
fn an_early_return_is_found_however_it_is_written() {
    let text = "\
        fn helper() {\n    LEAVE;\n}\n\
        #[tokio::test]\nasync fn a() {\n    if b() {\n        LEAVE Ok(());\n    }\n\
        \x20   let Some(c) = d() else { LEAVE };\n    // LEAVE;\n    e(|| { LEAVE 1 });\n}\n\
        fn other() {\n    LEAVE;\n}\n";
    let text = text.replace("LEAVE", "return");

    assert_eq!(early_returns(&text, false), [7, 9]);
    assert_eq!(early_returns(&text, true), [2, 7, 9, 14]);
}

#[test]
fn each_ignored_test_is_run_by_a_command_of_the_manual() {
    // The filters of `./dev test ... -- --ignored`, `./dev soak` and `./dev release-check`.
    let filters = [
        "pulumi",
        "aws::",
        "page::",
        "upstream",
        "soak::",
        "release::",
    ];
    let mut this = std::process::Command::new(std::env::current_exe().unwrap());
    let list = run(this.args(["--list", "--ignored", "--format=terse"])).success();

    assert!(list.contains("pulumi::"), "{list}");
    for test in list.lines() {
        let is_run = filters.iter().any(|filter| test.contains(filter));
        assert!(is_run, "{test} needs one of {filters:?} in its name");
    }
}

/// The numbers of the lines that leave a function with success. The text is as rustfmt lays it out.
fn early_returns(text: &str, is_suite: bool) -> Vec<usize> {
    let mut end_of_test = None;
    let mut found = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let code = line.trim_start();
        if code == "#[test]" || code.starts_with("#[tokio::test") {
            end_of_test = Some(line.replace(code, "}"));
        } else if end_of_test.as_deref() == Some(line) {
            end_of_test = None;
        }
        let mut values = code.split("return").skip(1);
        let leaves = values.any(|value| {
            [";", ",", " }", " Ok(())"]
                .iter()
                .any(|it| value.starts_with(it))
        });
        if leaves && !code.starts_with("//") && (is_suite || end_of_test.is_some()) {
            found.push(index + 1);
        }
    }
    found
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = !name.starts_with('.') && !["target", "node_modules"].contains(&&*name);
        if entry.file_type().unwrap().is_dir() && is_ours {
            files.extend(rust_files(&entry.path()));
        } else if name.ends_with(".rs") {
            files.push(entry.path());
        }
    }
    files
}
