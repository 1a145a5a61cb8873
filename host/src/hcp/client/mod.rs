//! A JSON:API client for HCP Terraform and Terraform Enterprise that keeps to a token's rate limits.

mod budget;
mod document;
mod download;
mod error;
mod request;
mod send;
mod server;
#[cfg(test)]
mod tests;

pub use budget::Priority;
pub use document::{Document, Entry, Identifier, Included, Resource, link, null_as_default};
pub use download::Download;
pub use error::{Error, Failure};
pub use request::Request;
pub use send::Client;
pub use server::Server;
