//! What is typed into the fake agent's terminal.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

pub struct Keyboard {
    prompts: Receiver<String>,
    escapes: Receiver<()>,
}

impl Keyboard {
    /// Takes keys one by one and without echo. For an agent, Ctrl-C is a key too.
    pub fn take(is_agent: bool) -> Self {
        set_mode(is_agent);
        let ((submit, prompts), (escape, escapes)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            let (mut buffer, mut composer, mut pasting) = (vec![0; 64 << 10], Vec::new(), false);
            while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
                if !pasting && buffer[..count] == *b"\x1b" && cfg!(unix) {
                    let _ = escape.send(());
                    continue;
                }
                for byte in &buffer[..count] {
                    match byte {
                        b'\r' | b'\n' if !pasting => {
                            let _ = submit.send(String::from_utf8_lossy(&composer).into_owned());
                            composer.clear();
                        }
                        b'\x03' if !pasting => composer.clear(),
                        b'\r' => composer.push(b'\n'),
                        _ => composer.push(*byte),
                    }
                    if composer.ends_with(OPEN) || composer.ends_with(CLOSE) {
                        pasting = composer.ends_with(OPEN);
                        composer.truncate(composer.len() - OPEN.len());
                    }
                }
            }
        });
        Self { prompts, escapes }
    }

    /// Reads up to an Enter that is not inside a paste.
    pub fn prompt(&self) -> Option<String> {
        let prompt = self.prompts.recv().ok();
        self.escapes.try_iter().count();
        prompt
    }

    /// Waits up to `sleep` for Esc, and returns whether it was pressed.
    pub fn wait_for_escape(&self, sleep: Duration) -> bool {
        self.escapes.recv_timeout(sleep) != Err(RecvTimeoutError::Timeout)
    }
}

#[cfg(unix)]
fn set_mode(is_agent: bool) {
    let flags = ["-echo", "-icanon", if is_agent { "-isig" } else { "isig" }];
    std::process::Command::new("stty").args(flags).status().unwrap();
}

#[cfg(windows)]
fn set_mode(is_agent: bool) {
    const CTRL_C_INTERRUPTS: u32 = 0x1;
    const ESCAPES_PASS: u32 = 0x200;
    let input = crossterm_winapi::Handle::current_in_handle().unwrap();
    let mode = if is_agent { ESCAPES_PASS } else { CTRL_C_INTERRUPTS | ESCAPES_PASS };
    crossterm_winapi::ConsoleMode::from(input).set_mode(mode).unwrap();
}

const OPEN: &[u8] = b"\x1b[200~";
const CLOSE: &[u8] = b"\x1b[201~";
