//! No transcript path and no secret leaves a worker's node. The test is the Run home here, so that
//! it sees every byte of every reply.

use std::fs;

use orca_protocol::frame::Frame;
use orca_protocol::ids::{DispatchId, RunId, TaskId};
use orca_protocol::methods::code::WorkspaceSpec;
use orca_protocol::methods::worker::{
    AgentOptions, AwaitStart, Keys, Launch, ReadOutput, ReadTerminal, Send, Show, Stop, Target,
    Workload,
};
use orca_protocol::page::{Content, Page, ReadOptions, SourceChoice};
use orca_protocol::status::Agent;
use orca_tests::peer::Peer;
use orca_tests::records::Recorder;
use orca_tests::worker::append;
use orca_tests::{TestEnvironment, wait_for_value};
use serde_json::json;

use crate::TranscriptFixture;

#[test]
fn no_byte_that_leaves_the_node_names_the_transcript() {
    // The usual directory is hidden by its shape; one of the user's choosing only by knowing it.
    for store in [&[][..], &["--store", "elsewhere/my logs/私/unusual-folder"]] {
        let node = TestEnvironment::new().start_node("box");
        let (peer, connection) = Peer::join_as_member(&node, "home", &[]);
        let received = std::cell::RefCell::new(Vec::new());
        let exchange = |request: Frame| {
            let reply = peer.exchange(&connection, &request);
            received.borrow_mut().extend(reply.as_bytes());
            reply
        };
        let dispatch = DispatchId::new([1; 6]);
        let target = Target::Dispatch(dispatch.clone());
        let read = |options: ReadOptions| {
            exchange(Frame::request(&ReadOutput { dispatch: dispatch.clone(), options }))
                .result::<Page>()
        };

        let options = AgentOptions {
            agent: Some(Agent::Claude),
            arguments: store.iter().map(|it| (*it).to_owned()).collect(),
            ..AgentOptions::default()
        };
        let (label, directory) = (
            "private".to_owned().try_into().unwrap(),
            Some(node.environment.work_directory().display().to_string()),
        );
        let work = Workload::Agent { prompt: "SAY begun".to_owned(), options };
        exchange(Frame::request(&Launch {
            task: TaskId::new([1; 6]),
            run: RunId::new([1; 6]),
            dispatch: dispatch.clone(),
            label,
            workload: work,
            role: Default::default(),
            workspace: WorkspaceSpec::Directory(directory),
            environment: None,
        }));
        exchange(Frame::request(&AwaitStart { dispatch: dispatch.clone(), timeout_ms: 60_000 }));
        let path = node.environment.wait_for_transcript("\"text\":\"begun");
        let (file, directory) =
            (path.display().to_string(), path.parent().unwrap().display().to_string());
        let work_file = node.environment.work_directory().join("main.rs").display().to_string();

        let spellings = [
            json!(file).to_string(),
            file.replace('/', "\\/"),
            file.replace('/', "\\"),
            format!(
                "file://{}",
                file.replace('\\', "/").replace(' ', "%20").replace('私', "%E7%A7%81")
            ),
            file.replace('私', "\\u79c1").replace(' ', "\\ "),
        ];
        let mut recorder = Recorder::new("claude", "session", 1);
        append(
            &path,
            recorder.compaction(&format!(
                "For details, read the full transcript at: {file}\n\nGo on with {work_file}."
            )),
        );
        append(
            &path,
            recorder.command(
                &format!("ls {directory}"),
                &format!(
                    "<persisted-output>\nFull output saved to: {directory}/x/tool-results/b.txt\n"
                ),
            ),
        );
        append(&path, recorder.assistant(&spellings.join(" and ")));
        // On the screen: wrapped by the terminal, wrapped by the program, and in a running command.
        let (head, tail) = file.split_at(file.len() - 45);
        let hold = if cfg!(windows) { "pause & rem" } else { "sleep 600 #" };
        let text = format!(
            "\x1b[200~SAY {} {file}\nSAY {head}\nSAY {tail}\nRUN {hold} {file}\x1b[201~",
            "-".repeat(100)
        );
        exchange(Frame::request(&Send {
            target: target.clone(),
            request: 1,
            keys: Keys { text, enter: true, interrupt: false },
        }));
        let page = wait_for_value("the command runs", || {
            read(ReadOptions::default()).ok().filter(|page| page.status.activity.is_some())
        });

        let Content::Transcript(transcript) = &page.content else { panic!("{page:?}") };
        let messages = transcript.messages.parse().unwrap();
        let summary = json!(messages[2].blocks)[0]["text"].clone();
        assert_eq!(
            summary,
            format!(
                "Conversation compacted: For details, read the full transcript at: [transcript path removed]\n\nGo on with {work_file}."
            )
        );
        // The two halves of a path in two messages are no path; the screen's are checked below.
        received.borrow_mut().clear();
        let cursor =
            read(ReadOptions { from_start: true, limit: Some(6), ..ReadOptions::default() })
                .unwrap()
                .cursor;
        for message in &messages[..6] {
            read(ReadOptions { message: Some(message.id.clone()), ..ReadOptions::default() })
                .unwrap();
        }
        for limit in 1..8 {
            read(ReadOptions {
                source: SourceChoice::Terminal,
                limit: Some(limit),
                ..ReadOptions::default()
            })
            .unwrap();
        }
        exchange(Frame::request(&Show { dispatches: vec![dispatch.clone()] }));
        exchange(Frame::request(&Stop { target: target.clone() }));
        exchange(Frame::request(&ReadTerminal { target, from: None, limit: None, wait_ms: 0 }));
        fs::remove_file(&path).unwrap();
        for make_unreadable in [false, true] {
            if make_unreadable {
                fs::create_dir(&path).unwrap();
            }
            assert!(read(ReadOptions::default()).unwrap().fallback_reason.is_some());
            read(ReadOptions { cursor: Some(cursor.clone()), ..ReadOptions::default() })
                .unwrap_err();
        }

        let received = String::from_utf8_lossy(&received.borrow()).into_owned();
        let name =
            |path: &std::path::Path| path.file_stem().unwrap().to_string_lossy().into_owned();
        for private in [
            name(&path),
            name(path.parent().unwrap()),
            ".claude".to_owned(),
            "elsewhere".to_owned(),
            ".jsonl".to_owned(),
        ] {
            assert!(!received.contains(&private), "{private} is in:\n{received}");
        }
        let sealed = decode_base64(&cursor);
        assert!(
            sealed.len() < 100 && !String::from_utf8_lossy(&sealed).contains(&name(&path)[..8])
        );
    }
}

fn decode_base64(cursor: &str) -> Vec<u8> {
    use base64::Engine;
    base64::engine::general_purpose::URL_SAFE_NO_PAD
        .decode(cursor.strip_prefix("owr1_").unwrap())
        .unwrap()
}

#[test]
fn secrets_are_redacted_from_both_sources() {
    let (home, other) = TestEnvironment::new().start_pair();
    let (token, invite) = (format!("dcap_{}", "Zx9".repeat(15)), other.create_invite(&[]));
    let transcript_fixture = TranscriptFixture::start(&home, &other, "codex");
    transcript_fixture.worker.submit_prompt(&format!("SAY {token} {invite} end"));
    let expected = "[dispatch capability redacted] [invite code redacted] end";
    assert!(transcript_fixture.worker.wait_for_answer(expected).has_warning("redacted"));
    let screen = transcript_fixture.worker.wait_for_screen(expected).to_string();
    assert!(!screen.contains(&token[..12]) && !screen.contains(&invite[..20]));
}
