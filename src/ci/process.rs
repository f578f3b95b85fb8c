//! Runs a test command to its end, and passes on the signals that are meant for it.

use std::fs::File;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command};

use rustix::process::{Pid, Signal, getpgrp, kill_process, kill_process_group};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::domain::{Error, Result};

/// How Linux marks a signal that came from the terminal and not from a process.
const FROM_KERNEL: i32 = 0x80;

/// While one exists, a signal ends the tests and not this process, which can then record them.
pub struct Supervisor {
    signals: SignalsInfo<WithRawSiginfo>,
    interrupted: bool,
    /// Tests that may need the keyboard stay in our process group; others get their own, so a signal reaches all of it.
    owns_terminal: bool,
}

pub struct Running {
    child: Child,
    program: String,
}

impl Running {
    /// If it is piped.
    pub fn stdout(&mut self) -> Option<ChildStdout> {
        self.child.stdout.take()
    }
}

impl Supervisor {
    pub fn new() -> Result<Self> {
        let signals = SignalsInfo::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM]);
        let signals = signals.map_err(|error| Error::input(format!("cannot watch for signals: {error}")))?;
        let foreground = File::open("/dev/tty").ok().and_then(|terminal| rustix::termios::tcgetpgrp(terminal).ok());
        Ok(Self { signals, interrupted: false, owns_terminal: foreground == Some(getpgrp()) })
    }

    /// Whether anything has asked this process to stop.
    pub fn is_interrupted(&mut self) -> bool {
        self.interrupted |= self.signals.pending().any(|signal| signal.si_signo != SIGCHLD);
        self.interrupted
    }

    pub fn start(&self, command: &mut Command) -> Result<Running> {
        if !self.owns_terminal {
            command.process_group(0);
        }
        // Our allocator has switched huge pages off, and the tests would inherit that.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(false);
        let program = command.get_program().to_string_lossy().into_owned();
        let child = command.spawn().map_err(|error| failed(&program, &error))?;
        Ok(Running { child, program })
    }

    /// The exit code as a shell gives it: 128 plus the signal for a process that was killed.
    pub fn wait(&mut self, Running { mut child, program }: Running) -> Result<i32> {
        loop {
            if let Some(status) = child.try_wait().map_err(|error| failed(&program, &error))? {
                return Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)));
            }
            for info in self.signals.wait().filter(|info| info.si_signo != SIGCHLD) {
                self.interrupted = true;
                let Some(signal) = Signal::from_named_raw(info.si_signo) else { continue };
                let typed =
                    if cfg!(target_os = "linux") { info.si_code == FROM_KERNEL } else { signal != Signal::TERM };
                // The terminal has told the tests itself, and a second ctrl-c would stop them writing their report.
                let _ = match self.owns_terminal {
                    true if typed && signal != Signal::HUP => Ok(()),
                    true => kill_process(Pid::from_child(&child), signal),
                    false => kill_process_group(Pid::from_child(&child), signal),
                };
            }
        }
    }
}

fn failed(program: &str, error: &io::Error) -> Error {
    Error::input(format!("cannot run `{program}`: {error}"))
        .hint("check the command after `--`, and that it is on the PATH")
}
