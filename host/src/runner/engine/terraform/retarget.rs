//! Points a stored plan at the state store, if it was made for the `kubernetes` backend.
//!
//! An engine applies a plan to the backend that the plan names, and that state has been migrated
//! since. A plan file is a zip archive whose member `tfplan` is a protobuf message. A field that is
//! appended to a message overrides the earlier one, so no byte of what was reviewed changes.

use std::io::{Cursor, Write};

use runwarden_sdk::ErrorClass;
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::runner::engine::Error;

/// The plan file with another backend, which is given as `init` has recorded it.
pub fn retarget(plan: &[u8], backend: &Value) -> Result<Vec<u8>, Error> {
    rewrite(plan, backend).map_err(|_| {
        let text = "The plan was not applied: its state has moved into the state store, and an encrypted plan cannot follow. Run it again.";
        Error::new(ErrorClass::Conflict, text)
    })
}

fn rewrite(plan: &[u8], backend: &Value) -> anyhow::Result<Vec<u8>> {
    let kind = field(1, backend["type"].as_str().unwrap_or_default().as_bytes());
    let config = field(2, &field(1, &rmp_serde::to_vec(&backend["config"])?));
    let mut old = ZipArchive::new(Cursor::new(plan))?;
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    let message = old.index_for_name("tfplan");
    for index in 0..old.len() {
        let mut member = old.by_index(index)?;
        if Some(index) == message {
            new.start_file("tfplan", SimpleFileOptions::default())?;
            std::io::copy(&mut member, &mut new)?;
            new.write_all(&field(13, &[&kind[..], &config].concat()))?;
        } else {
            new.raw_copy_file(member)?;
        }
    }
    Ok(new.finish()?.into_inner())
}

/// A length-delimited protobuf field with a number below 16.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![number << 3 | 2], content.len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    [&bytes, content].concat()
}
