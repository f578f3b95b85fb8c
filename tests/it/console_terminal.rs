//! The console through the real binary in a terminal: the main flows, and living with the terminal.

use std::process::Stdio;

use rustix::process::Signal;

use crate::console::COUPON;
use crate::machine::{BINARY, Machine};
use crate::story::{CART, TICKET};
use crate::terminal::soon;

fn routed() -> Machine {
    let machine = Machine::default();
    machine.ok(&["owners", "import", &machine.write("CODEOWNERS", "/tests/ @acme/payments\n")]);
    machine
}

#[test]
fn a_candidate_is_promoted_with_two_keys_and_a_ticket_even_on_quitting_at_once() {
    let machine = routed();
    let test = machine.candidate(CART);
    machine.console(&[]).sees("flakedesk").types(&format!("p{TICKET}\rq")).ends(0);
    machine.ok(&["sync"]);
    let record = machine.record(&test);
    assert_eq!([&record["state"], &record["ownerTeam"], &record["ticketUrl"]], ["active", "@acme/payments", TICKET]);
}

#[test]
fn an_ack_and_an_extension_typed_ahead_both_arrive() {
    let machine = routed();
    machine.quarantined(COUPON, &["--days", "2"]);
    let mut console = machine.console(&[]);
    console
        .sees("Expiring")
        .types("3aon it\reneeds a sprint\r")
        .sees("coupon expires on")
        .sees("outbox 0")
        .types("q")
        .ends(0);
    assert_eq!(machine.events("owner_ack")[0]["reason"], "on it");
    assert_eq!(machine.events("expiry_extension")[0]["reason"], "needs a sprint");
}

#[test]
fn a_decision_made_offline_survives_a_hangup_and_is_sent_once() {
    let machine = routed();
    machine.quarantined(CART, &["--days", "2"]);
    let server = machine.serve();
    let bo = machine.holder(&server, "bo", "reviewer");
    bo.ok(&["sync"]);
    let address = server.url().replace("http://", "");
    server.stop();
    let mut console = bo.console(&[]);
    console.sees("offline").types("3atyped on the train\r").sees("outbox 1").signal(Signal::HUP);
    console.ends(0).sees("1 decision in the outbox");
    let mut again = machine.command(&["serve", "--listen", &address]).stderr(Stdio::null()).spawn().unwrap();
    soon(|| bo.run(&["sync"]).code == 0, || "the server is not back".into());
    bo.ok(&["sync"]);
    again.kill().and_then(|()| again.wait()).unwrap();
    let acks = machine.events("owner_ack");
    assert_eq!((acks.len(), &acks[0]["actor"], &acks[0]["reason"]), (1, &"bo".into(), &"typed on the train".into()));
}

#[test]
fn a_decision_that_waits_in_the_outbox_is_taken_back_unsent() {
    let machine = routed();
    machine.candidate(CART);
    let server = machine.serve();
    let bo = machine.holder(&server, "bo", "reviewer");
    bo.ok(&["sync"]);
    server.stop();
    let mut console = bo.console(&[]);
    console.sees("offline").types("xa slip\r").sees("outbox 1").sees("Candidates 0");
    console.types("u\r").sees("outbox 0").sees("Candidates 1").types("q").ends(0);
}

#[test]
fn a_viewer_reads_and_is_told_why_a_key_does_nothing() {
    let machine = routed();
    machine.candidate(CART);
    let server = machine.serve();
    let mut console = machine.holder(&server, "vi", "viewer").console(&[]);
    console.sees("read-only").sees(CART.title).types("p").sees("vi has the role viewer, which may not decide");
    assert!(!console.screen().contents().contains("p promote"));
}

#[test]
fn a_server_that_never_answers_holds_nothing_up() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let machine = Machine::default();
    let machine = machine.with("FLAKEDESK_TOKEN", &machine.token("bo", "reviewer")).with("FLAKEDESK_WAREHOUSE", &url);
    machine.console(&[]).sees("syncing").types("?").sees("Quarantine a candidate").sees("syncing").types("qq").ends(0);
}

#[test]
fn another_persons_decision_shows_by_itself_and_an_idle_console_writes_nothing() {
    let machine = routed();
    let test = machine.candidate(CART);
    let mut console = machine.console(&[]);
    console.sees("Candidates 1").sees("synced");
    machine.of("bo").ok(&["promote", &test, "--ticket", TICKET]);
    console.sees("Active 1").types("?").sees("Quarantine a candidate").sees("esc back");
    let folder = std::fs::read_dir(machine.path("home/cache")).unwrap().next().unwrap().unwrap().path();
    let await_a_sync = || {
        let before = std::fs::read(folder.join("synced-at")).unwrap();
        soon(|| std::fs::read(folder.join("synced-at")).is_ok_and(|now| now > before), || "no sync".into());
        console.written()
    };
    assert_eq!(await_a_sync(), await_a_sync());
    console.types("\x03").ends(0);
    assert!(!machine.path("warehouse.db-wal").exists());
}

#[test]
fn pasted_text_is_never_run_as_keys_and_long_typing_all_arrives() {
    let machine = routed();
    machine.candidate(CART);
    let mut console = machine.console(&[]);
    console.sees(CART.title).until("bracketed paste", vt100::Screen::bracketed_paste);
    console.types("\x1b[200~xgone\rq\x1b[201~").sees("the paste was ignored");
    let long = "word ".repeat(600);
    console.types(&format!("n\x1b[200~one\rq two\r\x1b[201~ {long}end\r")).sees("✓").sees("outbox 0");
    assert_eq!(machine.events("note")[0]["reason"], format!("one\nq two {long}end"));
    assert!(machine.events("rejection").is_empty());
}

#[test]
fn the_editor_gets_every_key_and_its_text_comes_back() {
    let machine = routed();
    machine.candidate(CART);
    machine
        .write("editor.sh", "echo editing $(cat $1); read first; read second; printf '%s\\n%s\\n' $first $second > $1");
    let mut console = machine.with("EDITOR", "sh editor.sh").console(&[]);
    console.sees(CART.title).types("ndraft\x0f").sees("editing draft").is_given_back().types("qqq\rxxx\r");
    console.sees("qqq⏎xxx").types("\r").sees("✓").sees("outbox 0");
    assert_eq!(machine.events("note")[0]["reason"], "qqq\nxxx");
}

#[test]
fn the_source_opens_in_the_editor_only_from_within_the_checkout() {
    let machine = routed();
    machine.candidate(CART);
    let mut console = machine.with("EDITOR", "sh -c 'echo $0 > opened'").console(&[]);
    console.sees(CART.title).types("E").sees("tests/cart.spec.ts is not here");
    machine.write(CART.file, "");
    console.types("E");
    let opened = || std::fs::read_to_string(machine.path("opened")).unwrap_or_default();
    soon(|| opened().ends_with("tests/cart.spec.ts\n"), opened);
}

#[test]
fn it_comes_back_from_ctrl_z() {
    let machine = routed();
    machine.candidate(CART);
    let mut shell = machine.with("PS1", "ready ").in_terminal(&["sh", "-i"]);
    shell.sees("ready").types(&format!("{BINARY}\r")).sees(CART.title).types("\x1a").is_given_back().sees("Stopped");
    shell.types("fg\r").sees(CART.title).types("?").sees("Quarantine a candidate").types("qq").is_given_back();
}

#[test]
fn copying_asks_the_terminal_and_the_mouse_is_left_alone_until_asked_for() {
    let machine = routed();
    machine.quarantined(CART, &[]);
    let mut console = machine.with("SSH_CONNECTION", "remote").console(&[]);
    console.sees("Active 1").types("5O").sees("Copied the link");
    let sequence = format!("\x1b]52;c;{}\x07", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, TICKET));
    assert!(console.written().contains(&sequence));
    assert_eq!(console.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    console.types("M").until("the mouse", |screen| screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None);
    console.types("\x1b[<0;5;2M").sees("No candidates").types("q").ends(0);
}

#[test]
fn a_signal_leaves_the_terminal_as_it_was() {
    let machine = Machine::default();
    for signal in [Signal::TERM, Signal::INT, Signal::QUIT] {
        let mut console = machine.console(&[]);
        console.sees("flakedesk ingest").types("M").sees("mouse is on");
        assert!(!console.echoes());
        console.signal(signal);
        assert!(console.ends(0).echoes());
    }
}

#[test]
fn it_ends_when_its_terminal_has_gone_though_no_signal_says_so() {
    use rustix::fs::{Mode, OFlags, open};

    let machine = Machine::default();
    let pty = portable_pty::native_pty_system().openpty(portable_pty::PtySize::default()).unwrap();
    // Not its controlling terminal, so closing it sends no hangup.
    let end = || {
        open(pty.master.tty_name().unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap()
    };
    let mut child = machine.command(&[]).stdin(end()).stdout(end()).stderr(Stdio::null()).spawn().unwrap();
    let mut written = std::io::Read::bytes(std::io::BufReader::new(pty.master.try_clone_reader().unwrap()));
    assert!(written.any(|byte| byte.unwrap() == b'?'));
    drop((written, pty));
    soon(|| child.try_wait().unwrap().is_some(), || "it is still running".into());
    assert!(child.wait().unwrap().code().is_some_and(|code| code != 101));
}

#[test]
fn it_survives_resizing_and_shows_no_colour_or_symbol_when_told_not_to() {
    let machine = routed();
    machine.candidate(CART);
    let mut console = machine.with("NO_COLOR", "1").with("LANG", "C").console(&[]);
    console.sees("checkout.cart > keeps items");
    for (columns, rows) in [(3, 2), (41, 3), (250, 70), (80, 24)] {
        console.resize(columns, rows);
        console.types("2341");
    }
    console.sees("keeps items").sees("? help");
    let written = console.written();
    assert!(written.is_ascii() && !written.contains("38;") && !written.contains("48;"));
    console.types("q").ends(0);
}

#[test]
fn without_a_terminal_it_says_what_to_run() {
    let stderr = Machine::default().exits(2, &[]).stderr;
    assert!(stderr.contains("needs a terminal") && stderr.contains("flakedesk queue candidates"), "{stderr}");
}
