//! Calls over HTTP. Every call is safe to send twice, so one whose answer was lost is sent again.

use std::io::{Read, Write};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::{Host, Url};

use super::packer::Packer;
use crate::domain::token::{Secret, not_accepted};
use crate::domain::{Error, Result};
use crate::warehouse::status::{GetStatus, PACKED};
use crate::warehouse::{Call, PROTOCOL, PROTOCOL_HEADER};

pub const JSON: &str = "application/json";
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// How long a stream may be silent.
const STREAM_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSES_MS: [u64; 3] = [20, 200, 600];
/// A request that took this long to fail is not sent again.
const RETRY_WITHIN: Duration = Duration::from_secs(8);
/// Each so many bytes of a compressed request earn it another second.
const SLOWEST_BYTES_PER_SECOND: usize = 32 << 10;
/// A server refuses a token before it reads the body, and the sender of a body this large would see only a hang-up.
const CHECK_TOKEN_FIRST_BYTES: usize = 256 << 10;
const ALLOW_CLEAR: &str = "FLAKEDESK_ALLOW_HTTP";

pub struct Http {
    base: Url,
    secret: Result<Secret>,
    client: OnceLock<Result<reqwest::blocking::Client>>,
}

enum Failure {
    /// Another try may well work.
    Passing(Error),
    Final(Error),
}

impl Http {
    pub fn new(base: Url, token: Option<&str>) -> Self {
        let secret = token.ok_or_else(|| not_accepted(format!("{base} needs a token"))).and_then(Secret::parse);
        Self { base, secret, client: OnceLock::new() }
    }

    pub fn token_hash(&self) -> String {
        self.secret.as_ref().map(Secret::hash).unwrap_or_default()
    }

    pub fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        let body = compressed(call)?;
        if body.len() > CHECK_TOKEN_FIRST_BYTES {
            self.call(&GetStatus {})?.actor.require(C::PERMISSION)?;
        }
        self.send(C::ROUTE, JSON, C::PATIENCE_SECONDS, &body)
    }

    pub fn send<R: DeserializeOwned>(&self, route: &str, format: &str, seconds: u64, body: &Bytes) -> Result<R> {
        let patience = Duration::from_secs(seconds + (body.len() / SLOWEST_BYTES_PER_SECOND) as u64);
        let (packed, reply) = retrying(|| {
            let response = self.post(route, format, body, Some(patience))?;
            let packed = response.headers().get(CONTENT_TYPE).is_some_and(|format| format == PACKED);
            Ok((packed, response.bytes().map_err(|error| self.lost(&error))?))
        })?;
        let read = match packed {
            true => postcard::from_bytes(&reply).map_err(|error| error.to_string()),
            false => serde_json::from_slice(&reply).map_err(|error| error.to_string()),
        };
        read.map_err(|error| {
            Error::unreachable(format!("cannot read the answer of {}: {error}", self.base))
                .hint("run the same release of flakedesk here and there")
        })
    }

    /// Copies an answer of any length as it comes. Once some of it is written, it cannot be asked for again.
    pub fn download(&self, route: &str, request: &impl Serialize, out: &mut dyn Write) -> Result<()> {
        let body = compressed(request)?;
        let mut response = retrying(|| self.post(route, JSON, &body, None))?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            let read = response.read(&mut buffer).map_err(|_| {
                Error::unreachable(format!("{} broke off, so the output is not whole", self.base)).hint("try again")
            })?;
            match out.write_all(&buffer[..read]) {
                Ok(()) if read > 0 => {}
                ended => return ended.map_err(Error::input),
            }
        }
    }

    fn post(&self, route: &str, format: &str, body: &Bytes, patience: Option<Duration>) -> Result<Response, Failure> {
        let secret = self.secret.as_ref().map_err(|error| Failure::Final(error.clone()))?;
        let client = self.client.get_or_init(|| connect(&self.base)).clone().map_err(Failure::Final)?;
        let mut request = client
            .post(format!("{}v1/{route}", self.base))
            .bearer_auth(secret.reveal())
            .header(PROTOCOL_HEADER, PROTOCOL)
            .header(ACCEPT, PACKED)
            .header(ACCEPT, "*/*")
            .header(CONTENT_TYPE, format)
            .header(CONTENT_ENCODING, "gzip")
            .body(body.clone());
        if let Some(patience) = patience {
            request = request.timeout(patience);
        }
        let response = request.send().map_err(|error| self.lost(&error))?;
        let status = response.status();
        if !response.headers().contains_key(PROTOCOL_HEADER) {
            return Err(self.stranger(status));
        }
        if status.is_success() {
            return Ok(response);
        }
        let refusal: Error = response.json().map_err(|_| self.stranger(status))?;
        Err(if status == StatusCode::SERVICE_UNAVAILABLE { Failure::Passing(refusal) } else { Failure::Final(refusal) })
    }

    fn lost(&self, error: &reqwest::Error) -> Failure {
        let root = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
        let why = root.filter(|_| !error.is_timeout()).map_or("no answer in time".into(), ToString::to_string);
        let lost = Error::unreachable(format!("cannot reach {}: {why}", self.base))
            .hint("check the address, and that `flakedesk serve` runs there");
        if error.is_connect() || error.is_timeout() { Failure::Final(lost) } else { Failure::Passing(lost) }
    }

    /// An answer from a proxy, a login page or the wrong site.
    fn stranger(&self, status: StatusCode) -> Failure {
        let error = Error::unreachable(format!("{} answered {status}, and not as a flakedesk server", self.base));
        match status.as_u16() {
            300..400 => Failure::Final(error.hint("a token follows no redirect: give the server's final address")),
            413 => Failure::Final(error.hint("raise the limit on request bodies in the proxy in front of it")),
            429 | 502..=504 => Failure::Passing(error.hint("check that `flakedesk serve` runs behind that proxy")),
            _ => Failure::Final(error.hint("check the address")),
        }
    }
}

fn retrying<T>(mut send: impl FnMut() -> Result<T, Failure>) -> Result<T> {
    let (started, mut pauses) = (Instant::now(), RETRY_PAUSES_MS.into_iter());
    loop {
        match (send(), pauses.next()) {
            (Ok(answer), _) => return Ok(answer),
            (Err(Failure::Passing(_)), Some(pause)) if started.elapsed() < RETRY_WITHIN => {
                std::thread::sleep(Duration::from_millis(fastrand::u64(pause..pause * 2)));
            }
            (Err(Failure::Passing(error) | Failure::Final(error)), _) => return Err(error),
        }
    }
}

fn compressed(request: &impl Serialize) -> Result<Bytes> {
    let mut packer = Packer::default();
    packer.line(request)?;
    packer.finish()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn refuse_clear_text(base: &Url, allowed: bool) -> Result<()> {
    if base.scheme() == "https" || is_loopback(base) || allowed {
        return Ok(());
    }
    Err(not_accepted(format!("the token would cross the network to {base} unencrypted"))
        .hint(format!("use https://, or set {ALLOW_CLEAR}=1 on a network that you trust")))
}

fn connect(base: &Url) -> Result<reqwest::blocking::Client> {
    refuse_clear_text(base, std::env::var(ALLOW_CLEAR).is_ok_and(|value| matches!(value.as_str(), "1" | "true")))?;
    crate::tls::provider();
    let mut builder = reqwest::blocking::Client::builder()
        .user_agent(concat!("flakedesk/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_PATIENCE)
        .timeout(STREAM_PATIENCE);
    if is_loopback(base) {
        builder = builder.no_proxy();
    }
    if base.scheme() == "http" {
        // Reading the system's certificates takes longer than a sync.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| {
        let why = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        Error::unreachable(format!("cannot set up HTTPS: {why}")).hint("install CA certificates, or set SSL_CERT_FILE")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_in_clear_only_to_loopback_or_when_told() {
        let sends = |url: &str, allowed| refuse_clear_text(&url.parse().unwrap(), allowed).is_ok();
        for url in ["http://127.0.0.1:1", "http://[::1]", "http://localhost", "https://desk.example"] {
            assert!(sends(url, false), "{url}");
        }
        for url in ["http://desk.example", "http://localhost.example", "http://127.0.0.1.example", "http://192.0.2.1"] {
            assert!(!sends(url, false) && sends(url, true), "{url}");
        }
    }
}
