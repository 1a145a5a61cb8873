//! An emulator of AWS on loopback: moto.

use std::sync::Arc;

use reqwest::Method;

use crate::loopback::http_client;
use crate::process::{Process, Scope};
use crate::runtime::block_on;
use crate::tools::tool;
use crate::wait::eventually;

/// The bucket that an emulator starts with.
pub const BUCKET: &str = "states";
const REGION: &str = "us-east-1";

/// A running emulator. It checks no signature.
pub struct Aws {
    url: String,
    _server: Arc<Process>,
    _scope: Scope,
}

impl Aws {
    /// Starts one that holds only [`BUCKET`].
    pub fn start() -> Self {
        let scope = Scope::new();
        let mut moto = tool("moto_server");
        moto.env("AWS_EC2_METADATA_DISABLED", "true");
        let server = scope.spawn("moto", moto.args(["--host=127.0.0.1", "--port=0"]));
        let url = eventually("the AWS emulator listens", || {
            let log = server.log();
            let (url, _) = log.split_once("Running on ")?.1.split_once('\n')?;
            Some(url.trim().to_owned())
        });
        let aws = Self {
            url,
            _server: server,
            _scope: scope,
        };
        aws.s3("PUT", "", "").expect("create a bucket");
        aws
    }

    /// Its address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The variables under which an AWS SDK uses this emulator and nothing else.
    pub fn env(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT_URL", self.url.clone()),
            ("AWS_ACCESS_KEY_ID", "emulated".into()),
            ("AWS_SECRET_ACCESS_KEY", "emulated-secret".into()),
            ("AWS_REGION", REGION.into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ]
    }

    /// An `s3` backend that keeps its state under this key, and its lock beside it.
    pub fn backend(key: &str) -> String {
        format!(
            r#"terraform {{
  backend "s3" {{
    bucket         = "{BUCKET}"
    key            = "{key}"
    use_lockfile   = true
    use_path_style = true
  }}
}}"#
        )
    }

    /// Calls S3 for a key of [`BUCKET`]. `None` unless the call succeeds.
    pub fn s3(&self, method: &str, key: &str, body: &str) -> Option<String> {
        self.call("s3", method, &format!("{BUCKET}/{key}"), body)
    }

    /// Calls EC2 with a query such as `Action=DescribeVpcs`, which must succeed.
    #[track_caller]
    pub fn ec2(&self, query: &str) -> String {
        let answer = self.call("ec2", "GET", &format!("?Version=2016-11-15&{query}"), "");
        answer.unwrap_or_else(|| panic!("EC2 refuses {query}"))
    }

    fn call(&self, service: &str, method: &str, path: &str, body: &str) -> Option<String> {
        let method: Method = method.parse().expect("an HTTP method");
        // The emulator reads the service and the region from the credential's scope.
        let credential = format!("emulated/20260101/{REGION}/{service}/aws4_request");
        let signed =
            format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders=host, Signature=0");
        let request = http_client().request(method, format!("{}/{path}", self.url));
        let request = request.header("authorization", signed);
        block_on(async {
            let answer = request.body(body.to_owned()).send().await;
            let answer = answer.expect("reach the AWS emulator");
            answer.error_for_status().ok()?.text().await.ok()
        })
    }
}
