//! Damaged objects of other operators.

use serde_json::{Value, json};

use super::{Weight, import};
use crate::api::stack::validate;
use crate::files::yaml;
use crate::fuzz::fuzz;

const EXAMPLES: [&str; 2] = [
    include_str!("../../../examples/import/terraform.yaml"),
    include_str!("../../../examples/import/pulumi.yaml"),
];

#[test]
fn an_object_becomes_a_valid_stack_or_a_note_says_why_not() {
    // As JSON, which is read many times faster.
    let seeds = EXAMPLES.map(|it| json!(yaml::manifests::<Value>("file", it).unwrap()).to_string());
    fuzz(&seeds, |bytes| {
        let imported = import(&serde_json::from_slice::<Vec<Value>>(bytes).ok()?);
        for object in &imported {
            let mut notes = object.notes.iter();
            let is_refused = notes.any(|note| note.weight == Weight::Unsupported);
            assert_eq!(object.stack.is_none(), is_refused);
            if let Some(stack) = &object.stack {
                let spec = serde_json::from_value(json!(stack)["spec"].take()).unwrap();
                assert_eq!(validate(&spec).err().map(|why| why.to_string()), None);
            }
        }
        imported.iter().find_map(|it| it.stack.as_ref()).map(drop)
    });
}
