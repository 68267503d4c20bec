//! A model server on loopback that lets the real agents run with no account. The newest user
//! message is its script. It prints its address, and ends when its standard input closes.

mod anthropic;
mod conversation;
mod openai;

use std::io::{self, Read, Write};
use std::time::Duration;
use std::{process, thread};

use conversation::Conversation;
use orca_tests::script::Step;
use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

fn main() {
    let server = Server::http("127.0.0.1:0").unwrap();
    println!("http://{}", server.server_addr());
    thread::spawn(|| {
        let _ = io::stdin().read_to_end(&mut Vec::new());
        process::exit(0);
    });
    for request in server.incoming_requests() {
        // An error here is an agent disconnecting, as it does when interrupted.
        thread::spawn(move || handle_request(request));
    }
}

fn handle_request(mut request: Request) -> io::Result<()> {
    let body: Value =
        serde_json::from_reader(io::BufReader::new(request.as_reader())).unwrap_or_default();
    let conversation = Conversation::read(&body);
    let steps = conversation.next_steps();
    let failure = steps
        .iter()
        .find_map(|step| if let Step::Fail(status) = step { Some(*status) } else { None });
    let path = request.url().split('?').next().unwrap_or_default();
    let respond = match (path.rsplit('/').next(), failure) {
        (Some("count_tokens"), _) => return reply(request, 200, &json!({"input_tokens": 100})),
        (Some("responses"), None) => openai::respond,
        (Some("messages"), None) if body["stream"] == true => anthropic::respond,
        (_, status) => {
            let error = json!({"type": "error", "error": {"type": "api_error", "message": "scripted failure"}});
            return reply(request, status.unwrap_or(404), &error);
        }
    };
    let mut events = Events(request.into_writer());
    events.0.write_all(
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
    )?;
    respond(&conversation, &steps, &mut events)?;
    events.chunk("")
}

fn reply(request: Request, status: u16, body: &Value) -> io::Result<()> {
    let kind = Header::from_bytes("content-type", "application/json").unwrap();
    request
        .respond(Response::from_string(body.to_string()).with_status_code(status).with_header(kind))
}

/// A stream of server-sent events.
pub struct Events(Box<dyn Write + Send>);

impl Events {
    fn send(&mut self, event: Value) -> io::Result<()> {
        self.chunk(&format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap_or_default()
        ))
    }

    /// Sends a step's text as events made by `delta`, slowly if it is a sleep. Returns the whole text.
    fn stream_text(&mut self, step: &Step, delta: impl Fn(&str) -> Value) -> io::Result<String> {
        let (piece, count) = match step {
            Step::Sleep(seconds) => ("still here ", (seconds * 4.0).ceil() as usize),
            Step::Say(text) | Step::Think(text) => (text.as_str(), 1),
            _ => ("", 0),
        };
        for index in 0..count {
            thread::sleep(Duration::from_millis(if index > 0 { 250 } else { 0 }));
            self.send(delta(piece))?;
        }
        Ok(piece.repeat(count))
    }

    fn chunk(&mut self, text: &str) -> io::Result<()> {
        write!(self.0, "{:x}\r\n{text}\r\n", text.len())?;
        self.0.flush()
    }
}

fn new_id(kind: &str) -> String {
    format!("{kind}_{:024x}", fastrand::u128(..1 << 96))
}
