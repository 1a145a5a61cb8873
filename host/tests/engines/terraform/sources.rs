//! A plan reads the whole source, and its apply gets the same files.

use runwarden::runner::engine::Backend;
use runwarden_sdk::Operation::Apply;
use runwarden_sdk::{Engine, ErrorClass};
use serde_json::json;

use super::{FILE, arguments, local};
use crate::bench::{fails, read};

both!(
    a_module_that_declares_nothing_is_refused_wherever_it_is,
    the_sources_backend_keeps_the_arguments_that_the_spec_does_not_give,
    all_that_planning_writes_is_there_for_the_apply,
);

fn a_module_that_declares_nothing_is_refused_wherever_it_is(engine: Engine) {
    let error = fails(
        local(engine, "\n").plan(Apply),
        "top folder holds no configuration",
    );
    assert_eq!(error.fact.class, ErrorClass::Configuration);

    let mut bench = local(engine, r#"module "db" { source = "./db" }"#);
    bench.file("db/main.tf.bak", FILE);
    fails(
        bench.plan(Apply),
        "the folder db of the module db holds no configuration",
    );

    bench.file("db/main.tf", "locals {}");
    bench.file("db/thing.tofu", FILE);
    match engine {
        Engine::OpenTofu => drop(bench.changes(Apply)),
        _ => drop(fails(bench.plan(Apply), "thing.tofu in the folder db")),
    }
}

fn the_sources_backend_keeps_the_arguments_that_the_spec_does_not_give(engine: Engine) {
    let mut bench = local(engine, FILE);
    let theirs = r#"{"terraform": {"backend": {"local": {"path": "no", "workspace_dir": "VOLUME/spaces"}}}}"#;
    bench.file("backend.tf.json", theirs);
    let path = bench.volume("${odd}");
    let typed = Backend::Terraform {
        kind: "local".into(),
        config: arguments(json!({"path": path})),
    };
    let block = format!(
        "terraform {{\n backend \"local\" {{ path = {:?} }}\n}}",
        bench.volume("block")
    );

    for (backend, file) in [(typed, "${odd}"), (Backend::Hcl(block), "block")] {
        bench.setup.backend = backend;
        for workspace in [None, Some(format!("w{}", file.len()))] {
            bench.setup.workspace = workspace.clone();
            bench.run(Apply);
            let state = workspace.map_or(file.to_owned(), |name| {
                format!("spaces/{name}/terraform.tfstate")
            });
            assert!(read(bench.volume(&state)).contains("terraform_data"));
        }
    }
}

fn all_that_planning_writes_is_there_for_the_apply(engine: Engine) {
    let module = r#"resource "terraform_data" "x" {
        provisioner "local-exec" { command = "test -d empty -a ! -e old -a -e twin && ./link > VOLUME/seen" }
    }"#;
    let mut bench = local(engine, module);
    bench.file("old", "");
    // A wrapper does what an `external` data source's build script would.
    let name = if engine == Engine::OpenTofu {
        "tofu"
    } else {
        "terraform"
    };
    let real = runwarden_tests::tools::find(name).unwrap();
    let build = "mkdir empty ../build; rm old; printf '#!/bin/sh\\necho built' | tee twin >../build/tool; \
                 chmod +x twin ../build/tool; ln -s ../build/tool link";
    let script = format!("#!/bin/sh\n[ $1 != plan ] || {{ {build}; }}\nexec {real:?} \"$@\"\n");
    let install = format!("cat >{0:?} && chmod +x {0:?}", bench.volume(name));
    let mut sh = runwarden_tests::tools::isolated("sh");
    runwarden_tests::tools::run_with_input(sh.args(["-c", &install]), &script).success();
    bench.env.insert(
        "PATH",
        format!("{}:/usr/bin:/bin", bench.volume("").display()),
    );

    bench.run(Apply);

    assert_eq!(read(bench.volume("seen")), "built\n");
}
