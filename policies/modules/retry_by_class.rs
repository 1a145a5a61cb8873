//! `retry-by-class` as a WebAssembly module.

runwarden_sdk::export!(runwarden_policies::RetryByClass);
