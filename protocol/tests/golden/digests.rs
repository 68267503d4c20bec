//! Digests that are stored, or that two versions must compute alike. Each is checked against BLAKE3
//! of the bytes that commit 4d33f96 hashed.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orca_protocol::cursor::CursorKey;
use orca_protocol::ids::{DispatchId, InputId, MessageId};

#[test]
fn derived_input_ids_keep_their_values() {
    let to_input_id = |input: &[u8]| format!("input_{}", &blake3::hash(input).to_hex()[..12]);
    let first = InputId::for_first_input(&DispatchId::new([1; 6]));
    assert_eq!(first.as_str(), to_input_id(b"ctx_010101010101"));
    let answer = InputId::for_answer(&MessageId::new([2; 6]));
    assert_eq!(answer.as_str(), to_input_id(b"msg_020202020202"));
}

#[test]
fn a_keyed_digest_keeps_its_input_and_its_text() {
    let digest =
        CursorKey([1; 32]).digest("wrapped terminal", &(DispatchId::new([1; 6]), [7_u8; 8]));
    let input = b"\x10wrapped terminal\x10ctx_010101010101\x07\x07\x07\x07\x07\x07\x07\x07";
    let expected = blake3::keyed_hash(&[1; 32], input);
    assert_eq!(digest.0, *expected.as_bytes());
    assert_eq!(digest.text(), URL_SAFE_NO_PAD.encode(&expected.as_bytes()[..24]));
}
