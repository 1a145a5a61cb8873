//! Runwarden's stock policies.
