//! A cursor that was changed in any way is invalid.
#![no_main]

use orca_protocol::cursor::{Cursor, CursorKey, Kind};
use orca_protocol::error::ErrorCode;
use orca_protocol::ids::DispatchId;

libfuzzer_sys::fuzz_target!(|edit: (u8, u8, &str)| {
    let (dispatch, (at, removed, inserted)) = (DispatchId::new([1; 6]), edit);
    let issued = CursorKey([2; 32]).sign(&dispatch, Kind::Transcript, &[3_u8; 30]);
    let (mut altered, start) = (issued.clone(), usize::from(at).min(issued.len()));
    altered.replace_range(start..(start + usize::from(removed)).min(issued.len()), inserted);
    match Cursor::parse(&altered, &dispatch) {
        Ok(Cursor::Signed(_)) => assert_eq!(altered, issued),
        Ok(Cursor::Line(_)) => assert!(altered.bytes().all(|byte| byte.is_ascii_digit())),
        Err(error) => assert_eq!(error.code, ErrorCode::CursorInvalid),
    }
});
