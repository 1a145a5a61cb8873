//! OpenTofu can encrypt a state and its plans, so that the store reads only lineage and serial.

use runwarden_tests::prelude::*;

use super::steps::*;
use crate::stack_common::*;

const ENCRYPTION: &str = r#"terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = "a passphrase that is long enough"
      iterations = 200000
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
    plan { method = method.aes_gcm.m }
  }
}"#;

#[test]
fn an_encrypted_state_is_counted_restored_applied_again_and_destroyed() {
    let world = with_node(World::builder());
    let source = inline(&[("main.tf", &module("demo")), ("encryption.tf", ENCRYPTION)]);
    let demo = world.apply(stack("demo").with_spec(source));
    let first = applied(&demo, "");
    demo.patch_spec(v("b"));
    let second = applied(&demo, &first);

    state(&world, "restore demo --version 1 --yes").success();

    let seen = demo.wait_for("has seen the restore", |seen| {
        seen["status"]["state"]["version"] == 3
    });
    assert_ready(&seen);
    assert_eq!(seen["status"]["resources"], 1);
    demo.patch_spec(v("c"));
    applied(&demo, &second);
    assert!(pull(&world, "demo")["encrypted_data"].is_string());
    demo.delete();
    leaves_nothing(&world, &demo);
    assert_eq!(secrets_of(&world, "demo").len(), 0);
}
