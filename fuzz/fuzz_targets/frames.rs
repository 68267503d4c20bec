//! Any bytes decode as each message that a peer or a pane host may send, or give a typed error.
#![no_main]

use orca_protocol::frame::{Frame, Method};
use orca_protocol::methods::{self, Visitor, attach, mesh};

struct Decode(Frame);

impl Visitor for Decode {
    fn visit<M: Method>(&mut self, _: &str) {
        if let Ok(request) = self.0.body::<M>() {
            let again = Frame::request(&request);
            assert_eq!(Frame::request(&again.body::<M>().unwrap()), again);
        }
        let _ = self.0.result::<M::Reply>();
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(Ok(frame)) = Frame::read(&mut &*bytes) else { return };
    let _ = (frame.body::<mesh::Claim>(), frame.body::<attach::Action>());
    methods::visit_all(&mut Decode(frame));
});
