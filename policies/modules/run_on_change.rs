//! `run-on-change` as a WebAssembly module.

runwarden_sdk::export!(runwarden_policies::RunOnChange);
