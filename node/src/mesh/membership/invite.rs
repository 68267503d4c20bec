//! Invite codes.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orca_protocol::codec;
use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::ids::NodeId;
use orca_transcript::INVITE_PREFIX;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub inviter: NodeId,
    pub secret: [u8; 16],
    /// Informational. The inviter enforces the value in its own record.
    pub worker_only: bool,
    pub addresses: Vec<String>,
}

impl Code {
    /// Parses a pasted code, which may be quoted, line-wrapped or surrounded by other text.
    pub fn parse(pasted: &str) -> Result<Self> {
        let parse = || {
            let text: String = pasted
                .chars()
                .filter(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
                .collect();
            let (_, encoded) = text.split_once(INVITE_PREFIX)?;
            // Other text may follow the code, so test each possible length against the checksum.
            (CHECKSUM_BYTES..=encoded.len().min(MAX_CODE_CHARS)).find_map(|end| {
                let bytes = URL_SAFE_NO_PAD.decode(&encoded[..end]).ok()?;
                let (body, sum) = bytes.split_last_chunk()?;
                (*sum == checksum(body)).then(|| codec::decode(body).ok())?
            })
        };
        parse().ok_or_else(|| {
            Error::new(
                ErrorCode::InviteInvalid,
                "That is not a whole invite code: it is mistyped or cut short.",
            )
            .with_next_step(format!(
                "Copy all of the code that `orca mesh invite` prints, from {INVITE_PREFIX} on."
            ))
        })
    }

    pub fn encode(&self) -> String {
        let mut bytes = codec::encode(self);
        bytes.extend(checksum(&bytes));
        format!("{INVITE_PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    orca_protocol::digest(bytes)
}

const CHECKSUM_BYTES: usize = 4;
const MAX_CODE_CHARS: usize = 2_600;

#[cfg(test)]
mod tests {
    use super::*;

    fn code() -> Code {
        Code {
            inviter: NodeId([7; 32]),
            secret: [9; 16],
            worker_only: false,
            addresses: vec!["box:6768".into(), "[fd00::2]:6768".into()],
        }
    }

    #[test]
    fn pasted_code_parses() {
        let text = code().encode();
        let (head, tail) = text.split_at(8);
        for pasted in [
            format!(" \"{text}\"\n"),
            format!("“{head}\r\n> {tail}”."),
            format!("orca mesh join '{text}' and then rest"),
        ] {
            assert_eq!(Code::parse(&pasted).unwrap(), code(), "{pasted}");
        }
    }

    #[test]
    fn truncated_or_mistyped_code_is_rejected() {
        let text = code().encode();
        for broken in [&text[..text.len() - 1], &text.replacen("BwcH", "BwcI", 1), "hello", ""] {
            assert_eq!(Code::parse(broken).unwrap_err().code, ErrorCode::InviteInvalid, "{broken}");
        }
    }
}
