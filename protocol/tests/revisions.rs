//! A type that has gained fields and a variant, against the same type as revision 0 defines it.

use orca_protocol::codec;
use orca_protocol::error::ErrorCode;
use orca_protocol::frame::{Frame, Method};
use orca_protocol::methods::client::NodeStatus;
use orca_protocol::revision::{Advisory, Revision, Since, VariantSince};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Released {
    steps: Vec<ReleasedStep>,
    label: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum ReleasedStep {
    Run { command: String },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Extended {
    steps: Vec<ExtendedStep>,
    token_count: Advisory<1, Option<u64>>,
    label: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum ExtendedStep {
    Run { command: String, budget: Since<1, Option<u32>> },
    Fork(VariantSince<1, Fork>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Fork(u8);

fn new_released() -> Released {
    Released { steps: vec![ReleasedStep::Run { command: "ls".into() }], label: "a".into() }
}

fn new_extended(token_count: Option<u64>, budget: Option<u32>) -> Extended {
    let step = ExtendedStep::Run { command: "ls".into(), budget: budget.into() };
    Extended { steps: vec![step], token_count: token_count.into(), label: "a".into() }
}

#[test]
fn unset_additions_change_neither_frames_nor_digests_nor_files() {
    let extended = new_extended(None, None);
    assert_eq!(Frame::item(&extended), Frame::item(&new_released()));
    assert_eq!(codec::encode(&extended), codec::encode(&new_released()));
    assert_eq!(codec::encode_file(&extended), codec::encode(&new_released()));
    assert_eq!(Frame::item(&new_released()).body(), Ok(extended));
}

#[test]
fn set_additions_round_trip_and_record_their_revision() {
    let mut extended = new_extended(Some(7), Some(9));
    extended.steps.push(ExtendedStep::Fork(Fork(2).into()));
    let frame = Frame::item(&extended);
    assert_eq!(frame.revision(), Revision(1));
    assert_eq!(codec::decode_file(&codec::encode_file(&extended)).as_ref(), Ok(&extended));
    assert_eq!(frame.body(), Ok(extended));
    assert_ne!(codec::encode(&new_extended(None, Some(9))), codec::encode(&new_released()));
}

#[test]
fn an_older_receiver_does_not_get_an_advisory_field() {
    let frame = Frame::reply_at(Revision::INITIAL, &Ok(new_extended(Some(7), None)));
    assert_eq!(frame, Frame::item(&new_released()));
}

#[test]
fn a_required_field_or_a_new_variant_is_refused_by_name() {
    let fork = vec![ExtendedStep::Fork(Fork(2).into())];
    for (value, path) in [
        (new_extended(Some(7), Some(9)), "`steps[0].budget: u32`"),
        (Extended { steps: fork, ..new_extended(None, None) }, "`steps[0]: Fork`"),
    ] {
        let error = Frame::reply_at(Revision::INITIAL, &Ok(value)).to_error().unwrap();
        assert_eq!(error.code, ErrorCode::CapabilityUnsupported);
        assert!(error.message.contains(path), "{error}");
    }
}

#[test]
fn json_has_every_field_and_needs_no_added_one() {
    let json = serde_json::to_value(new_extended(Some(7), Some(9))).unwrap();
    assert_eq!(json["token_count"], 7);
    assert_eq!(json["steps"][0]["Run"]["budget"], 9);
    let released = serde_json::to_value(new_released()).unwrap();
    assert_eq!(Extended::deserialize(released).unwrap(), new_extended(None, None));
}

#[test]
fn only_a_revision_refusal_lowers_the_revision() {
    let request = Frame::request_at(Revision::CURRENT, &NodeStatus).unwrap();
    assert_eq!(request.tag(), NodeStatus::NUMBER);
    let refusal = Frame::revision_refusal(Revision::INITIAL);
    assert_eq!(request.get_fallback_revision(&refusal), Some(Revision::INITIAL));
    assert_eq!(Frame::request(&NodeStatus).get_fallback_revision(&refusal), None);
    assert_eq!(request.get_fallback_revision(&request.method_not_found()), None);
}

#[test]
fn a_frame_of_a_newer_revision_is_not_decoded() {
    let frame = Frame::reply_at(Revision(Revision::CURRENT.0 + 1), &Ok(7_u32));
    assert_eq!(frame.result::<u32>().unwrap_err().code, ErrorCode::FrameInvalid);
}
