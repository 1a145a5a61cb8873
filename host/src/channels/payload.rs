//! A notice in each format. A cause may quote anything, so it goes only where no markup is read.

use std::str::FromStr;
use std::time::Duration;

use serde_json::{Value, json};

use super::notice::{Event, Notice};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Slack,
    Teams,
}

impl Format {
    pub fn render(self, notice: &Notice) -> Value {
        match self {
            Self::Json => json!(notice),
            Self::Slack => slack(notice),
            Self::Teams => teams(notice),
        }
    }

    /// How long to wait between two notices. Slack takes one a second, and Teams four.
    pub fn pause(self) -> Duration {
        match self {
            Self::Json => Duration::ZERO,
            Self::Slack | Self::Teams => Duration::from_secs(1),
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "json" => Ok(Self::Json),
            "slack" => Ok(Self::Slack),
            "teams" => Ok(Self::Teams),
            _ => Err("its `format` must be json, slack or teams".to_owned()),
        }
    }
}

/// A `text` element of a `rich_text` block is shown as it is. The outer `text`, which is `mrkdwn`, is
/// only for notifications.
fn slack(notice: &Notice) -> Value {
    let text = |text: String| json!({"type": "text", "text": text});
    let mut title = text(notice.title());
    title["style"] = json!({"bold": true});
    json!({
        "text": notice.title(),
        "blocks": [{"type": "rich_text", "elements": [
            {"type": "rich_text_section", "elements": [title, text(format!("\n{}", notice.cause))]},
            {"type": "rich_text_preformatted", "elements": [text(notice.command.clone())]},
        ]}],
    })
}

/// A `TextBlock` reads Markdown, and a `TextRun` does not.
fn teams(notice: &Notice) -> Value {
    let block = |mut run: Value| {
        run["type"] = "TextRun".into();
        json!({"type": "RichTextBlock", "inlines": [run]})
    };
    let color = match notice.event {
        Event::Stalled => "Attention",
        Event::Recovered => "Good",
        Event::ApprovalNeeded | Event::Drifted => "Warning",
    };
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "contentUrl": null,
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": [
                    block(json!({"text": notice.title(), "weight": "Bolder", "color": color})),
                    block(json!({"text": notice.cause})),
                    block(json!({"text": notice.command, "fontType": "Monospace"})),
                ],
            },
        }],
    })
}
