//! A minimal MCP client.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub struct Mcp {
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
    pub greeting: Value,
}

impl Mcp {
    pub fn start(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Self { server, replies, greeting: Value::Null };
        let about = json!({"name": "test", "version": "1"});
        client.greeting = client.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about}),
        );
        client.write(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    /// The JSON in the tool's result, which is flagged as an error unless it is `ok`.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.call_with(tool, arguments, json!({}))
    }

    /// `meta` is the request's `_meta` field, which identifies the calling session.
    pub fn call_with(&mut self, tool: &str, arguments: Value, meta: Value) -> Value {
        let result = self
            .request("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}));
        let value: Value =
            serde_json::from_str(&crate::expect_string(&result["content"][0]["text"])).unwrap();
        assert_eq!(result["isError"] == true, value["ok"] != true, "{result}");
        value
    }

    /// Starts a call, and cancels it once `meanwhile` has returned.
    pub fn cancel(&mut self, tool: &str, arguments: Value, meanwhile: impl FnOnce()) {
        let (id, call) = (fastrand::u32(2..), json!({"name": tool, "arguments": arguments}));
        self.write(&json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call}));
        meanwhile();
        self.write(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    pub fn request(&mut self, method: &str, parameters: Value) -> Value {
        self.write(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}));
        let mut reply: Value =
            serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].take()
    }

    fn write(&mut self, message: &Value) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
