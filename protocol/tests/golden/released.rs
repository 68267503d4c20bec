//! Released frames as fixed input: each must decode, and encode again to the same bytes.

use orca_protocol::error::Error;
use orca_protocol::frame::{Frame, Method};
use orca_protocol::methods::{self, attach, code, mesh, pane, team};
use serde::de::DeserializeOwned;

/// The lines of `released_frames.txt` that are not checked yet.
struct ReleasedFrames(Vec<&'static str>);

impl ReleasedFrames {
    fn check<T: DeserializeOwned>(&mut self, prefix: &str, encode: impl Fn(&T) -> Frame) {
        for line in self.0.extract_if(.., |line| line.starts_with(prefix)) {
            let frame = Frame::try_from(hex::decode(&line[prefix.len()..]).unwrap()).unwrap();
            let value = frame.body().unwrap_or_else(|error| panic!("{line}: {error}"));
            assert_eq!(encode(&value), frame, "{line}");
        }
    }
}

impl methods::Visitor for ReleasedFrames {
    fn visit<M: Method>(&mut self, _name: &str) {
        self.check::<M>(&format!("{} > ", M::NUMBER), Frame::request);
        self.check::<M::Reply>(&format!("{} < ", M::NUMBER), Frame::item);
    }
}

#[test]
#[cfg_attr(windows, ignore = "system strings, which never leave a machine, are UTF-16 there")]
fn every_released_frame_decodes_and_encodes_to_the_same_bytes() {
    let lines = include_str!("released_frames.txt").lines().filter(|line| !line.starts_with('#'));
    let mut frames = ReleasedFrames(lines.collect());
    methods::visit_all(&mut frames);
    frames.check::<Error>("error = ", |error| Frame::error(error.clone()));
    frames.check::<mesh::Claim>("claim = ", Frame::item);
    frames.check::<pane::PaneArchive>("pane_archive = ", Frame::item);
    frames.check::<attach::Action>("viewer_action = ", Frame::item);
    frames.check::<attach::ScreenUpdate>("screen_update = ", Frame::item);
    frames.check::<(code::HaveList, code::Fetched)>("pack_header = ", Frame::item);
    frames.check::<team::Dashboard>("dashboard = ", Frame::item);
    assert_eq!(frames.0, [""; 0], "these released frames belong to no method");
}
