//! AWS Signature Version 4, for requests to Bedrock.

use bytes::Bytes;
use jiff::Timestamp;
use ring::{digest, hmac};
use url::{Position, Url};

use crate::provider::keys::AwsIdentity;
use crate::text::hex;

const SERVICE: &str = "bedrock";

pub struct AwsSigner<'a> {
    pub identity: &'a AwsIdentity,
    pub secret: &'a str,
    pub region: &'a str,
}

impl AwsSigner<'_> {
    /// The headers that sign a request to an address without a query.
    pub fn headers(&self, method: &str, url: &Url, body: &[Bytes]) -> Vec<(&'static str, String)> {
        let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = [&time[..8], self.region, SERVICE, "aws4_request"];
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let mut headers = vec![("host", host.to_owned()), ("x-amz-date", time.clone())];
        headers.extend(self.identity.session_token.clone().map(|it| ("x-amz-security-token", it)));

        let lines: String =
            headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let names = headers.iter().map(|header| header.0).collect::<Vec<_>>().join(";");
        let path: String = url.path().bytes().map(escaped).collect();
        let request = format!("{method}\n{path}\n\n{lines}\n{names}\n{}", sha256(body));
        let signed =
            format!("AWS4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), sha256(&[request]));

        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let key = scope.into_iter().fold(format!("AWS4{}", self.secret).into_bytes(), sign);
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={names}, Signature={}",
            self.identity.key_id,
            scope.join("/"),
            hex(&sign(key, &signed))
        );
        // The client sends the host by itself.
        headers[0] = ("authorization", authorization);
        headers
    }
}

fn sha256(chunks: &[impl AsRef<[u8]>]) -> String {
    let mut context = digest::Context::new(&digest::SHA256);
    chunks.iter().for_each(|chunk| context.update(chunk.as_ref()));
    hex(context.finish().as_ref())
}

fn escaped(byte: u8) -> String {
    let is_plain = byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte);
    if is_plain { char::from(byte).into() } else { format!("%{byte:02X}") }
}
