//! Infers the draft, the unsubmitted text in an agent's prompt box, from the user's keystrokes.

#[derive(Default)]
pub struct Draft {
    text: String,
    is_pasting: bool,
    /// An incomplete escape sequence from the end of the last input.
    partial_sequence: String,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Resets the parser after a pause in typing, in case the end of a bracketed paste was lost.
    pub fn reset_parser(&mut self) {
        (self.is_pasting, self.partial_sequence) = (false, String::new());
    }

    /// Applies `keys` to the draft. Returns false if they are only mouse and focus reports.
    pub fn apply_keys(&mut self, keys: &[u8]) -> bool {
        let keys = std::mem::take(&mut self.partial_sequence) + &String::from_utf8_lossy(keys);
        let (mut rest, mut pressed) = (&*keys, false);
        while !rest.is_empty() {
            let key;
            (key, rest) = rest.split_at(key_length(rest));
            let is_incomplete =
                key.starts_with("\x1b[") && (key.len() == 2 || key.ends_with(|c| c < '@'));
            if rest.is_empty() && (is_incomplete || (self.is_pasting && key == "\x1b")) {
                key.clone_into(&mut self.partial_sequence);
            } else if !key.starts_with("\x1b[<") && !matches!(key, "\x1b[I" | "\x1b[O") {
                pressed = true;
                self.apply_key(key);
            }
        }
        pressed
    }

    fn apply_key(&mut self, key: &str) {
        match key {
            "\x1b[200~" => self.is_pasting = true,
            "\x1b[201~" => self.is_pasting = false,
            _ if self.is_pasting => self.push(key),
            "\r" if !self.text.ends_with('\\') => self.text.clear(),
            "\r" | "\n" | "\x1b\r" => self.push("\n"),
            CONTROL_C => self.text.clear(),
            CONTROL_U => self.text.truncate(self.text.rfind('\n').unwrap_or(0)),
            CONTROL_W | "\x1b\x7f" => {
                let kept = self.text.trim_end().trim_end_matches(|c: char| !c.is_whitespace());
                self.text.truncate(kept.len());
            }
            "\x7f" | "\x08" => _ = self.text.pop(),
            // Up recalls an earlier prompt from the agent's history, and Down discards it.
            "\x1b[A" | "\x1bOA" => self.push(HISTORY_PLACEHOLDER),
            "\x1b[B" | "\x1bOB" if self.text.ends_with(HISTORY_PLACEHOLDER) => _ = self.text.pop(),
            _ if key.starts_with(char::is_control) => {}
            _ => self.push(key),
        }
    }

    fn push(&mut self, text: &str) {
        if self.text.len() < MAX_DRAFT_BYTES {
            self.text.push_str(text);
        }
    }
}

/// Returns the byte length of the first character or escape sequence in `keys`.
fn key_length(keys: &str) -> usize {
    let characters = match keys.as_bytes() {
        [0x1B, b'[' | b'O', rest @ ..] => {
            3 + rest.iter().take_while(|byte| (b' '..b'@').contains(byte)).count()
        }
        [0x1B, ..] => 2,
        _ => 1,
    };
    keys.chars().take(characters).map(char::len_utf8).sum()
}

const CONTROL_C: &str = "\x03";
const CONTROL_U: &str = "\x15";
const CONTROL_W: &str = "\x17";
const HISTORY_PLACEHOLDER: &str = "\u{2191}";
const MAX_DRAFT_BYTES: usize = 64 << 10;

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves_draft(keys: &str) -> bool {
        let mut draft = Draft::default();
        draft.apply_keys(keys.as_bytes());
        !draft.is_empty()
    }

    #[test]
    fn text_is_a_draft_until_submitted_or_erased() {
        for keys in
            ["a", "好好\x7f", "a\\\r", "a\x1b\r", "\x1b[200~a\r\x1b[201~", "\x1b[A", "a b\x17"]
        {
            assert!(leaves_draft(keys), "{keys:?}");
        }
        for keys in [
            "a\r",
            "好\x7f",
            "a b\x15",
            "a b\x17\x17",
            "a\x03",
            "\x1b[A\x1b[B",
            "\x1b",
            "\x1b[1;5C",
        ] {
            assert!(!leaves_draft(keys), "{keys:?}");
        }
    }

    #[test]
    fn a_paste_may_be_split_anywhere() {
        let keys = b"\x1b[200~a\x1b[201~\r";
        for split in 2..keys.len() {
            let mut draft = Draft::default();
            draft.apply_keys(&keys[..split]);
            draft.apply_keys(&keys[split..]);
            assert!(draft.is_empty(), "{split}");
        }
    }

    #[test]
    fn mouse_reports_are_not_key_presses() {
        assert!(!Draft::default().apply_keys(b"\x1b[<35;10;4M\x1b[I"));
    }
}
