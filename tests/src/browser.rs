//! A real Chromium, driven through WebDriver. Use it only inside [`crate::confined::test`].

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::http::Method;
use serde_json::{Value, json};

use crate::loopback::http_client;
use crate::process::{Process, Scope};
use crate::runtime::block_on;
use crate::tools::tool;
use crate::wait::eventually;
use crate::{Json, confined};

/// WebDriver's code for the key Enter.
pub const ENTER: &str = "\u{e007}";
/// Its code for Tab.
pub const TAB: &str = "\u{e004}";

/// Every port is free in a network namespace.
const DRIVER: &str = "127.0.0.1:9515";

/// One window.
pub struct Browser {
    session: String,
    _driver: Arc<Process>,
}

impl Browser {
    /// Starts a browser with a new profile, which asks nothing of any other server.
    pub fn start(scope: &Scope) -> Self {
        assert!(confined::is_inside(), "a browser needs a network namespace");
        let driver = scope.spawn(
            "chromedriver",
            tool("chromedriver")
                .arg("--port=9515")
                .env("HOME", scope.dir()),
        );
        let profile = format!("--user-data-dir={}", scope.dir().join("browser").display());
        let args = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1280,900",
            &profile,
        ];
        let wanted =
            json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let wanted = json!({"capabilities": {"alwaysMatch": wanted}});
        let session = eventually("the browser has started", || {
            call(Method::POST, "session", &wanted)
        });
        Self {
            session: format!("session/{}", session.text("/sessionId")),
            _driver: driver,
        }
    }

    /// Goes to a URL.
    pub fn open(&self, url: &str) {
        self.post("url", &json!({"url": url})).expect("open a page");
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Json {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.post("execute/sync", &script).expect("evaluate")
    }

    /// The text of each element that a selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = self.eval(&format!(
            "[...document.querySelectorAll({})].map(it => it.textContent)",
            json!(selector)
        ));
        all.items("")
            .iter()
            .map(|it| it.text("").to_owned())
            .collect()
    }

    /// Waits until an element that the selector finds has this text in it.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        eventually(&format!("`{selector}` shows {text:?}"), || {
            let is_shown = self.texts(selector).iter().any(|it| it.contains(text));
            ensure!(is_shown, "{:.3000}", self.texts("body").concat());
            Ok(())
        });
    }

    /// Clicks the first link, button or label with this text, inside the dialog if one is open.
    #[track_caller]
    pub fn click(&self, text: &str) {
        eventually(&format!("{text:?} can be clicked"), || {
            let script = "const root = document.querySelector('dialog[open]') ?? document;
                return [...root.querySelectorAll('a[href], button, label, summary')]
                    .find(it => it.textContent.includes(arguments[0]))";
            let found = self.post("execute/sync", &json!({"script": script, "args": [text]}))?;
            self.post(&format!("{}/click", element(&found)?), &json!({}))
        });
    }

    /// Replaces the text of a field.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        eventually(&format!("`{selector}` can be filled"), || {
            let found = self.post(
                "element",
                &json!({"using": "css selector", "value": selector}),
            )?;
            self.post(&format!("{}/clear", element(&found)?), &json!({}))?;
            self.post(
                &format!("{}/value", element(&found)?),
                &json!({"text": text}),
            )
        });
    }

    /// Presses each key in turn, wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": Value::from_iter(strokes)});
        self.post("actions", &json!({"actions": [keyboard]}))
            .expect("press keys");
    }

    /// Gives the page this width, in CSS pixels.
    pub fn narrow(&self, width: u32) {
        let metrics =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics});
        self.post("goog/cdp/execute", &command).expect("resize");
    }

    /// The script's errors and the content security policy's refusals since the last call.
    pub fn errors(&self) -> Vec<String> {
        let log = self
            .post("se/log", &json!({"type": "browser"}))
            .expect("read the log")
            .items("");
        let errors = log
            .iter()
            .filter(|it| it["level"] == "SEVERE" && it["source"] != "network");
        errors.map(|it| it.text("/message").to_owned()).collect()
    }

    fn post(&self, path: &str, body: &Value) -> Result<Json> {
        call(Method::POST, &format!("{}/{path}", self.session), body)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(call(Method::DELETE, &self.session, &json!({})));
    }
}

fn element(found: &Json) -> Result<String> {
    let id = found["element-6066-11e4-a52e-4f735466cecf"].as_str();
    Ok(format!(
        "element/{}",
        id.context("there is no such element")?
    ))
}

fn call(method: Method, path: &str, body: &Value) -> Result<Json> {
    let request = http_client().request(method, format!("http://{DRIVER}/{path}"));
    let mut reply: Value = block_on(async { request.json(body).send().await?.json().await })?;
    ensure!(
        reply["value"].get("error").is_none(),
        "{}",
        reply["value"]["message"]
    );
    Ok(reply["value"].take().into())
}
