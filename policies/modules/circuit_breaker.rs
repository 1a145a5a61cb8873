//! `circuit-breaker` as a WebAssembly module.

runwarden_sdk::export!(runwarden_policies::CircuitBreaker);
