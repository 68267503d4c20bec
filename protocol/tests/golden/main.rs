//! The bytes of every request, reply, cursor and stored pane message.
//!
//! `released` holds the fixed bytes that other versions read. The `frames` snapshot derives its
//! values from field names, so it also shows two fields of one type that have changed places.

mod digests;
mod released;
mod sample;

use std::fmt::Write;

use orca_protocol::codec;
use orca_protocol::cursor::{Cursor, CursorKey, Kind};
use orca_protocol::error::{Error, ErrorCode};
use orca_protocol::frame::{Frame, Method};
use orca_protocol::ids::DispatchId;
use orca_protocol::methods::{self, attach, code, mesh, pane, team};
use orca_protocol::page::TerminalPosition;
use orca_protocol::status::{Status, WorkerState};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Default)]
struct Golden {
    text: String,
    last_number: u16,
}

impl methods::Visitor for Golden {
    fn visit<M: Method>(&mut self, name: &str) {
        assert!(std::mem::replace(&mut self.last_number, M::NUMBER) < M::NUMBER, "{name}");
        writeln!(self.text, "{name}").unwrap();
        self.frames::<M>('>', Frame::request);
        self.frames::<M::Reply>('<', Frame::item);
    }
}

impl Golden {
    fn value<T: Serialize + DeserializeOwned>(&mut self, name: &str) {
        writeln!(self.text, "{name}").unwrap();
        self.frames::<T>('=', Frame::item);
    }

    fn frames<T: DeserializeOwned>(&mut self, mark: char, frame: fn(&T) -> Frame) {
        for sent in sample::samples().iter().map(frame) {
            assert_eq!(frame(&sent.body().unwrap()), sent);
            writeln!(self.text, "  {mark} {}", hex::encode(sent.as_bytes())).unwrap();
        }
    }
}

#[test]
#[cfg_attr(windows, ignore = "system strings, which never leave a machine, are UTF-16 there")]
fn every_method_keeps_its_bytes() {
    let mut golden = Golden::default();
    methods::visit_all(&mut golden);
    golden.frames::<Error>('!', |error| Frame::error(error.clone()));
    golden.value::<mesh::Claim>("claims");
    golden.value::<pane::PaneArchive>("pane archives");
    golden.value::<attach::Action>("a viewer's actions");
    golden.value::<attach::ScreenUpdate>("paints");
    golden.value::<(code::HaveList, code::Fetched)>("what goes before a pack");
    golden.value::<team::Dashboard>("boards");
    insta::assert_snapshot!("frames", golden.text);
}

#[test]
fn a_cursor_keeps_its_envelope_and_opens_only_with_its_key() {
    let key = CursorKey([1; 32]);
    let cursors = [Kind::Transcript, Kind::Terminal, Kind::WrappedTerminal]
        .map(|kind| key.sign(&dispatch(), kind, &position()));
    insta::assert_snapshot!("cursors", cursors.join("\n"));
    let Ok(Cursor::Signed(sealed)) = Cursor::parse(&cursors[0], &dispatch()) else { panic!() };
    assert_eq!(key.verify(&sealed), Ok(position()));
    assert_eq!(
        CursorKey([2; 32]).verify::<TerminalPosition>(&sealed).unwrap_err().code,
        ErrorCode::CursorInvalid
    );
}

#[test]
fn names_from_a_newer_version_are_kept() {
    let newer = Status {
        terminal: "migrating".into(),
        agent: "dreaming".into(),
        ..Status::unknown("paused".into())
    };
    let decoded: Status = codec::decode(&codec::encode(&newer)).unwrap();
    assert_eq!(
        (&decoded.worker, decoded.agent.as_str()),
        (&WorkerState::Other("paused".to_owned()), "dreaming")
    );
}

fn position() -> TerminalPosition {
    TerminalPosition { line: 7, screen: 1 << 40, recent: vec![[1, 2]] }
}

fn dispatch() -> DispatchId {
    DispatchId::new([1; 6])
}
