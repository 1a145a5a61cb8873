//! `cancel-hung` as a WebAssembly module.

runwarden_sdk::export!(runwarden_policies::CancelHung);
