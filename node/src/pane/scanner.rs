//! Scans output before the emulator, to cap sequences that it would buffer without limit and to
//! intercept those that erase lines.

/// The effect of a control sequence whose final byte is next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScanEvent {
    /// Erases both the primary and the alternate screen.
    Reset,
    EraseAll,
    EraseBelow,
    EnterAlternateScreen,
    LeaveAlternateScreen,
    /// This and the next are the ANSI forms, which the emulator does not support.
    SaveCursor,
    RestoreCursor,
}

pub trait Sink {
    fn write_bytes(&mut self, bytes: &[u8]);
    /// Called instead of `write_bytes` for the sequence's final byte, `last`.
    fn handle_event(&mut self, event: ScanEvent, last: u8);
}

#[derive(Default)]
pub struct Scanner {
    state: State,
    parameters: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Ground,
    Escape,
    Csi,
    Osc {
        length: usize,
    },
}

impl Scanner {
    pub fn scan(&mut self, bytes: &[u8], sink: &mut impl Sink) {
        let (mut forwarded, mut offset) = (0, 0);
        while let Some(&byte) = bytes.get(offset) {
            let mut event = None;
            self.state = match (self.state, byte) {
                (_, ESCAPE) => State::Escape,
                (State::Ground, _) => {
                    offset +=
                        memchr::memchr(ESCAPE, &bytes[offset..]).unwrap_or(bytes.len() - offset);
                    continue;
                }
                (_, CANCEL | SUBSTITUTE) | (State::Osc { .. }, BELL) => State::Ground,
                (State::Osc { length }, _) => {
                    if length >= MAX_OSC_BYTES {
                        if forwarded < offset {
                            sink.write_bytes(&bytes[forwarded..offset]);
                        }
                        forwarded = offset + 1;
                    }
                    State::Osc { length: MAX_OSC_BYTES.min(length + 1) }
                }
                // The emulator executes or ignores these bytes without leaving the sequence.
                (state, ..b' ' | 0x7F..) => state,
                (State::Escape, b']') => State::Osc { length: 0 },
                (State::Escape, b'[') => {
                    self.parameters.clear();
                    State::Csi
                }
                (State::Escape, _) => {
                    event = (byte == b'c').then_some(ScanEvent::Reset);
                    State::Ground
                }
                (State::Csi, ..b'@') => {
                    if self.parameters.len() < MAX_PARAMETER_BYTES {
                        self.parameters.push(byte);
                    }
                    State::Csi
                }
                (State::Csi, _) => {
                    event = self.classify_csi(byte);
                    State::Ground
                }
            };
            if let Some(event) = event {
                sink.write_bytes(&bytes[forwarded..offset]);
                sink.handle_event(event, byte);
                forwarded = offset + 1;
            }
            offset += 1;
        }
        sink.write_bytes(&bytes[forwarded..]);
    }

    pub fn is_between_sequences(&self) -> bool {
        matches!(self.state, State::Ground)
    }

    fn classify_csi(&self, last: u8) -> Option<ScanEvent> {
        let switches = |modes: &[u8]| {
            modes.split(|byte| *byte == b';').any(|mode| matches!(mode, b"47" | b"1047" | b"1049"))
        };
        match (self.parameters.as_slice(), last) {
            (b"2", b'J') => Some(ScanEvent::EraseAll),
            (b"" | b"0", b'J') => Some(ScanEvent::EraseBelow),
            (b"", b's') => Some(ScanEvent::SaveCursor),
            (b"", b'u') => Some(ScanEvent::RestoreCursor),
            ([b'?', modes @ ..], b'h') if switches(modes) => Some(ScanEvent::EnterAlternateScreen),
            ([b'?', modes @ ..], b'l') if switches(modes) => Some(ScanEvent::LeaveAlternateScreen),
            _ => None,
        }
    }
}

const BELL: u8 = 0x07;
const CANCEL: u8 = 0x18;
const SUBSTITUTE: u8 = 0x1A;
const ESCAPE: u8 = 0x1B;
/// The limit on an OSC sequence, such as a title, a link or a status report.
const MAX_OSC_BYTES: usize = 8 * 1024;
const MAX_PARAMETER_BYTES: usize = 64;

#[cfg(test)]
mod tests {
    use super::*;

    impl Sink for usize {
        fn write_bytes(&mut self, bytes: &[u8]) {
            *self += bytes.len();
        }

        fn handle_event(&mut self, _: ScanEvent, _: u8) {}
    }

    #[test]
    fn unterminated_osc_sequence_is_truncated() {
        let (mut scanner, mut forwarded) = (Scanner::default(), 0);
        scanner.scan(b"\x1b]0;", &mut forwarded);
        for _ in 0..100 {
            scanner.scan(&[b'x'; 10_000], &mut forwarded);
        }
        scanner.scan(b"\x07after", &mut forwarded);
        assert_eq!(forwarded, "\x1b]".len() + MAX_OSC_BYTES + "\x07after".len());
    }
}
