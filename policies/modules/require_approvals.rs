//! `require-approvals` as a WebAssembly module.

runwarden_sdk::export!(runwarden_policies::RequireApprovals);
