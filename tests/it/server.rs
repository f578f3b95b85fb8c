//! A server, its tokens, and what it refuses.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::machine::Machine;
use crate::serving::Server;
use crate::story::{CART, STEADY};

pub struct Answer {
    status: u16,
    pub body: String,
}

/// Sends a request as it is typed. `head` is the request line without its version, then any headers.
pub fn ask(server: &Server, head: &[&str], body: &[u8]) -> Answer {
    let mut stream = TcpStream::connect(server.address).unwrap();
    let length = match head.iter().any(|line| line.starts_with("Content-Length")) {
        true => String::new(),
        false => format!("Content-Length: {}\r\n", body.len()),
    };
    let headers: String = head[1..].iter().map(|line| format!("{line}\r\n")).collect();
    stream.write_all(&[format!("{} HTTP/1.0\r\n{headers}{length}\r\n", head[0]).as_bytes(), body].concat()).unwrap();
    let mut answer = Vec::new();
    // A refusal may be followed by a reset, as the body was left unread.
    drop(stream.read_to_end(&mut answer));
    let answer = String::from_utf8(answer).unwrap();
    Answer { status: answer[9..12].parse().unwrap(), body: answer.split_once("\r\n\r\n").unwrap().1.into() }
}

pub fn bearer(admin: &Machine, role: &str) -> String {
    format!("Authorization: Bearer {}", admin.token(role, role))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_token_says_who_acts_until_it_is_revoked() {
    let admin = Machine::default();
    let server = admin.serve();
    let (bo, vi) = (admin.holder(&server, "bo", "admin"), admin.holder(&server, "vi", "viewer"));
    let apply =
        ["policy", "apply", &admin.write("policy.toml", "[quarantine]\nteam_quota = 10"), "--reason", "the defaults"];
    assert!(vi.exits(4, &apply).stderr.contains("role viewer"));
    bo.with("FLAKEDESK_ACTOR", "ana").ok(&apply);
    let applied = &vi.events("policy_applied")[0];
    assert_eq!((&applied["actor"], &applied["identifiedBy"]), (&json!("bo"), &json!("token")));

    bo.ok(&["token", "revoke", "VI", "--reason", "left"]);
    assert!(vi.exits(4, &["tests"]).stderr.contains("revoked"));
    bo.ok(&["token", "revoke", "vi"]);
    assert_eq!(bo.events("token_revoked").len(), 1);
    bo.exits(2, &["token", "revoke", "nobody"]);
    bo.ok(&["audit", "verify"]);
}

#[test]
fn two_tokens_of_one_name_share_a_person_and_are_revoked_apart() {
    let admin = Machine::default();
    let first = admin.json(&["token", "create", "Bo", "--role", "reviewer", "--team", "payments,search"]);
    let second = admin.json(&["token", "create", " bo", "--role", "viewer", "--days", "30"]);
    assert_eq!((&second["name"], &second["teams"]), (&json!("Bo"), &json!(["payments", "search"])));
    assert!(second["expiresAt"].is_string());
    admin.ok(&["token", "revoke", first["id"].as_str().unwrap()]);
    let revoked: Vec<_> = admin.list(&["token", "list"]).iter().map(|token| token["revokedAt"].is_string()).collect();
    assert_eq!(revoked, [true, false]);
    admin.exits(2, &["token", "create", "flakedesk", "--role", "admin"]);
}

#[test]
fn every_refusal_has_its_status_and_changes_nothing() {
    let admin = Machine::default();
    let server = admin.serve();
    let (root, viewer) = (bearer(&admin, "admin"), bearer(&admin, "viewer"));
    let unknown = format!("Authorization: Bearer fdk_{}", "0".repeat(64));
    let before = admin.list(&["audit"]);
    let (revoke, body) = ("POST /v1/tokens/revoke", br#"{"name":"viewer"}"#.as_slice());
    let swollen = gzip(&vec![b' '; 17 << 20]);
    let cases: [(&[&str], &[u8], u16); 15] = [
        (&[revoke], body, 401),
        (&[revoke, &unknown], body, 401),
        (&["GET /v1/metrics"], b"", 401),
        (&["GET /v1/openapi.json"], b"", 401),
        // Answered though the body never comes.
        (&[revoke, "Content-Length: 1000"], b"", 401),
        (&[revoke, &viewer, "Content-Length: 1000"], b"", 403),
        (&[revoke, &root, "Content-Length: 2000000000"], b"", 413),
        (&["POST /v1/changes", &root, "Content-Encoding: gzip"], &swollen, 413),
        (&[revoke, &root, "Content-Encoding: gzip"], body, 400),
        (&[revoke, &root, "Content-Encoding: br"], body, 415),
        (&[revoke, &root, "Flakedesk-Protocol: 0"], body, 400),
        (&[revoke, &root], &body[..9], 400),
        (&[revoke, &root], br#"{"name":"viewer","actor":"bo"}"#, 400),
        (&["GET /v1/tokens/revoke", &root], b"", 405),
        (&["POST /v2/tokens/revoke", &root], body, 404),
    ];
    for (head, body, status) in cases {
        let answer = ask(&server, head, body);
        let error: Value = serde_json::from_str(&answer.body).unwrap();
        assert_eq!(answer.status, status, "{head:?}: {error}");
        assert!(error["kind"].is_string() && error["message"].is_string() && error["hint"].is_string(), "{error}");
    }
    assert_eq!(admin.list(&["audit"]), before);
    assert_eq!(ask(&server, &[revoke, &root, "Content-Encoding: gzip"], &gzip(body)).status, 200);
}

#[test]
fn an_upload_is_stored_whole_or_not_at_all_and_streams_back_out() {
    let admin = Machine::default();
    let server = admin.serve();
    let head = ["POST /v1/ingest", &bearer(&admin, "ci")];
    let tests: Vec<_> = (0..500).map(|number| json!({"title": format!("case {number}"), "attempts": [{}]})).collect();
    let run = json!({"job": {"repo": "acme/shop", "jobRunId": "1"}, "report": {"executions": tests}});
    let refused = ask(&server, &head, format!("{run}\n{{\"job\":").as_bytes());
    assert!(refused.status == 400 && refused.body.contains("line 2"), "{}", refused.body);
    let packed = format!("Content-Type: {}", flakedesk::warehouse::status::PACKED);
    assert_eq!(ask(&server, &[head[0], head[1], &packed], &[0xff; 40]).status, 400);
    assert_eq!(ask(&server, &[head[0], head[1], &format!("{packed}-other")], b"").status, 415);
    assert!(admin.list(&["tests"]).is_empty());
    assert_eq!(ask(&server, &head, format!("{run}\r\n\n").as_bytes()).status, 200);

    let (fork, viewer) = (admin.holder(&server, "fork", "pr"), admin.holder(&server, "vi", "viewer"));
    fork.ingest(&[CART.went("fp"), STEADY]);
    fork.exits(4, &["export", "attempts"]);
    assert_eq!(viewer.job("ingest", &[CART], &[]).code, 4);
    let exported = viewer.ok(&["export", "attempts"]);
    assert_eq!((exported.lines().count(), exported.matches(r#""pullRequest":true"#).count()), (503, 3));
    assert_eq!(exported, admin.ok(&["export", "attempts"]));
}

#[test]
fn a_server_describes_counts_and_logs_without_secrets_then_stops_cleanly() {
    let admin = Machine::default();
    let server = admin.serve();
    let viewer = bearer(&admin, "viewer");
    assert_eq!(ask(&server, &["GET /healthz"], b"").status, 200);

    let document = ask(&server, &["GET /v1/openapi.json", &viewer], b"").body;
    let parsed: Value = serde_json::from_str(&document).unwrap();
    assert_eq!(parsed["paths"]["/v1/tokens/list"]["post"]["x-roles"], json!(["admin"]));
    for reference in document.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(parsed.pointer(reference).is_some(), "{reference}");
    }

    ask(&server, &[&format!("POST /v1/status?token={}", &viewer[22..]), &viewer], b"");
    let metrics = ask(&server, &["GET /v1/metrics", &viewer], b"").body;
    assert!(metrics.contains(r#"flakedesk_requests_total{route="/v1/status",status="200"} 1"#), "{metrics}");

    let log = server.stop();
    let lines: Vec<Value> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert!(lines.iter().any(|line| line["route"] == "/v1/status" && line["actor"] == "viewer"), "{log}");
    assert!(!admin.path("warehouse.db-wal").exists());
    assert!(log.contains("token create") && !log.contains("fdk_"), "{log}");
}

#[test]
fn a_request_in_flight_is_answered_before_the_server_stops() {
    let admin = Machine::default();
    let mut server = admin.serve();
    let mut stream = TcpStream::connect(server.address).unwrap();
    let head = "POST /v1/status HTTP/1.1\r\nHost: desk\r\nExpect: 100-continue\r\nContent-Length: 2";
    write!(stream, "{head}\r\n{}\r\n\r\n", bearer(&admin, "ci")).unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    server.terminate();
    write!(stream, "{{}}").unwrap();
    assert!(std::io::read_to_string(stream).unwrap().starts_with("HTTP/1.1 200"));
    server.stop();
}

#[test]
fn login_keeps_a_checked_token_for_its_owner_alone() {
    let admin = Machine::default();
    let server = admin.serve();
    let bo = admin.of("bo").with("FLAKEDESK_WAREHOUSE", &server.url());
    let login = |typed: String| {
        let input = std::fs::File::open(bo.path(&bo.write("typed", typed))).unwrap();
        bo.command(&["login"]).stdin(input).output().unwrap().status.code()
    };
    assert_eq!(login(format!("fdk_{}", "0".repeat(64))), Some(4));
    assert!(bo.exits(4, &["tests"]).stderr.contains("flakedesk login"));
    let token = admin.token("bo", "reviewer");
    assert!(!bo.exits(2, &["login", &token]).stderr.contains(&token));

    assert_eq!(login(format!("\u{feff}{token}\r\n")), Some(0));
    bo.ok(&["tests"]);
    let kept = std::fs::read_dir(bo.path("bo/tokens")).unwrap().next().unwrap().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&kept.metadata().unwrap()) & 0o777, 0o600);
    let other = Machine::default().serve();
    assert!(bo.with("FLAKEDESK_WAREHOUSE", &other.url()).exits(4, &["tests"]).stderr.contains("needs a token"));
    bo.ok(&["logout"]);
    bo.exits(4, &["tests"]);
}

#[test]
fn the_cache_answers_while_the_server_is_down() {
    let admin = Machine::default();
    let server = admin.serve();
    let (bo, new) = (admin.holder(&server, "bo", "admin"), admin.holder(&server, "cy", "admin"));
    bo.ok(&["sync"]);
    server.stop();
    let answer = bo.exits(0, &["audit"]);
    assert!(answer.stdout.contains("cy") && answer.stderr.contains("from the cache"), "{}", answer.stderr);
    bo.exits(4, &["token", "revoke", "cy"]);
    new.exits(4, &["audit"]);
}

/// Gives every request one answer, and reports each before it does.
fn stranger(answer: String) -> (String, mpsc::Receiver<()>) {
    let (listener, (sender, asked)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            drop(stream.read(&mut [0; 4096]));
            let _ = sender.send(());
            drop(write!(stream, "HTTP/1.1 {answer}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"));
            drop(stream.read_to_end(&mut Vec::new()));
        }
    });
    (url, asked)
}

#[test]
fn a_token_follows_no_redirect_or_proxy_and_retries_are_bounded() {
    let (elsewhere, asked_elsewhere) = stranger("200 OK".into());
    let bo =
        Machine::default().with("FLAKEDESK_TOKEN", &format!("fdk_{}", "0".repeat(64))).with("http_proxy", &elsewhere);
    for (answer, tries) in [(format!("307 Moved\r\nLocation: {elsewhere}"), 1), ("502 Bad Gateway".into(), 4)] {
        let (url, asked) = stranger(answer);
        let refused = bo.with("FLAKEDESK_WAREHOUSE", &url).exits(4, &["token", "list"]).stderr;
        assert!(refused.contains("not as a flakedesk server"), "{refused}");
        assert_eq!(asked.try_iter().count(), tries);
    }
    assert_eq!(asked_elsewhere.try_iter().count(), 0);
}
