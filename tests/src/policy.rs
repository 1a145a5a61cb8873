//! Policy ConfigMaps, from Rust projects, WebAssembly text, Rego or stock policies.

use std::io::Write;
use std::sync::LazyLock;

use flate2::{Compression, write::GzEncoder};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::cluster::Json;
use crate::tools::build_guest;

/// A policy ConfigMap in the making. Pass it to `apply`.
#[derive(Clone)]
pub struct Policy {
    name: String,
    module: Option<(&'static str, Vec<u8>)>,
    config: Json,
}

impl Policy {
    /// The module that the Rust project in a folder of this repository builds.
    pub fn rust(name: &str, project: &str) -> Self {
        Self::wasm(name, build_guest(project))
    }

    /// Any bytes as the module.
    pub fn wasm(name: &str, module: Vec<u8>) -> Self {
        Self {
            name: name.to_owned(),
            module: Some(("policy.wasm", module)),
            config: json!({}).into(),
        }
    }

    /// A policy of one Rego file.
    pub fn rego(name: &str, text: &str) -> Self {
        Self {
            module: Some(("policy.rego", text.into())),
            ..Self::wasm(name, Vec::new())
        }
    }

    /// A whole module in the text format.
    #[track_caller]
    pub fn wat(name: &str, text: &str) -> Self {
        match wat::parse_str(text) {
            Ok(module) => Self::wasm(name, module),
            Err(error) => panic!("{error}"),
        }
    }

    /// A module that passes `validate` and prints `answer`, JSON or not, on every other step.
    pub fn answering(name: &str, answer: impl ToString) -> Self {
        Self::scripted(name, &answer.to_string(), "(call $answer)")
    }

    /// A module that passes `validate` and runs these instructions on every other step, then
    /// passes. They may call `$write (fd, address, length)` and `$poll_oneoff`.
    pub fn running(name: &str, instructions: &str) -> Self {
        Self::scripted(name, "", &format!("{instructions} (call $pass)"))
    }

    /// A module of 7.6 MiB that passes, gzipped to a few KiB. Each name gives another module.
    pub fn large(name: &str) -> Self {
        const FILLING: usize = 7_969_000;
        static MODULE: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let data = format!("(data (i32.const 131072) \"{}\")", "a".repeat(FILLING));
            let text = (include_str!("scripted.wat").replace("(;body;)", "(call $pass)"))
                .replace("(;answer;) \"\")", &format!("\"\") {data}"))
                .replace("\"memory\") 2", "\"memory\") 128");
            wat::parse_str(text).expect("a valid module")
        });
        let mut module = MODULE.clone();
        module[FILLING / 2..][..name.len()].copy_from_slice(name.as_bytes());
        Self::wasm(name, module).gzipped()
    }

    /// A stock policy in place of a module.
    pub fn builtin(name: &str, builtin: &str) -> Self {
        Self {
            module: None,
            ..Self::wasm(name, Vec::new()).with(json!({"builtin": builtin}))
        }
    }

    /// Limits it to these steps.
    pub fn steps(self, steps: &[&str]) -> Self {
        self.with(json!({"steps": steps}))
    }

    /// Gives it settings.
    pub fn settings(self, settings: Value) -> Self {
        self.with(json!({"settings": settings}))
    }

    /// Merges keys, such as `mode` or `selector`, into its `policy.yaml`.
    pub fn with(mut self, keys: Value) -> Self {
        self.config = self.config.with(keys);
        self
    }

    /// Stores the module as `policy.wasm.gz`.
    pub fn gzipped(mut self) -> Self {
        self.module = self.module.map(|(_, module)| {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
            gzip.write_all(&module).expect("write to memory");
            ("policy.wasm.gz", gzip.finish().expect("write to memory"))
        });
        self
    }

    fn scripted(name: &str, answer: &str, body: &str) -> Self {
        let escaped: String = answer.bytes().map(|byte| format!("\\{byte:02x}")).collect();
        let text = include_str!("scripted.wat")
            .replace("(;answer;) \"\"", &format!("\"{escaped}\""))
            .replace("(;length;) 0", &answer.len().to_string())
            .replace("(;body;)", body);
        Self::wat(name, &text)
    }
}

impl From<Policy> for Json {
    fn from(policy: Policy) -> Self {
        let mut manifest = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": policy.name, "labels": {"runwarden.io/policy": "true"}},
        });
        if let Some((key, module)) = policy.module {
            manifest["binaryData"] = json!({key: ByteString(module)});
        }
        if *policy.config != json!({}) {
            manifest["data"] = json!({"policy.yaml": policy.config.0.to_string()});
        }
        Self(manifest)
    }
}
