//! A local server whose every answer a test decides. What clyde starts is a wrapper script that
//! joins its input and output to a socket here.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub enum Act {
    /// As a plain server of the `initialize` flow with one tool, `echo`.
    Usual,
    Answer(Value),
    /// These messages, as they are.
    Send(Vec<Value>),
    /// This message for as long as the other end listens.
    Flood(Value),
    Exit,
}

pub struct Fake {
    port: u16,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    messages: Mutex<Vec<Value>>,
    starts: AtomicUsize,
    exits: AtomicUsize,
}

impl Fake {
    pub fn usual() -> Self {
        Self::new(|_, _| Act::Usual)
    }

    pub fn with_tools(tools: Value) -> Self {
        Self::new(move |method, _| match method {
            "tools/list" => Act::Answer(json!({"tools": tools})),
            _ => Act::Usual,
        })
    }

    /// `act` is given each message's method, and the message.
    pub fn new(act: impl Fn(&str, &Value) -> Act + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let fake = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let (act, seen) = (Arc::new(act), fake.seen.clone());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (act, seen) = (act.clone(), seen.clone());
                seen.starts.fetch_add(1, SeqCst);
                std::thread::spawn(move || {
                    serve(&socket, &*act, &seen);
                    seen.exits.fetch_add(1, SeqCst);
                });
            }
        });
        fake
    }

    /// The `sleep` holds the socket too, and takes no notice of its input closing.
    pub fn entry(&self) -> Value {
        let script =
            format!("exec 3<>/dev/tcp/127.0.0.1/{}; sleep 600 & cat <&0 >&3 & cat <&3", self.port);
        json!({"command": "bash", "args": ["-c", script]})
    }

    pub fn received(&self, method: &str) -> Vec<Value> {
        let messages = self.seen.messages.lock().unwrap();
        messages.iter().filter(|message| message["method"] == method).cloned().collect()
    }

    pub fn starts(&self) -> usize {
        self.seen.starts.load(SeqCst)
    }

    pub fn running(&self) -> usize {
        let exits = self.seen.exits.load(SeqCst);
        self.starts() - exits
    }
}

fn serve(mut socket: &TcpStream, act: &dyn Fn(&str, &Value) -> Act, seen: &Seen) {
    for line in BufReader::new(socket).lines().map_while(Result::ok) {
        let message: Value = serde_json::from_str(&line).unwrap();
        seen.messages.lock().unwrap().push(message.clone());
        let replies = match act(message["method"].as_str().unwrap_or_default(), &message) {
            Act::Usual => usual(&message).into_iter().collect(),
            Act::Answer(result) => vec![answer(&message, result)],
            Act::Send(messages) => messages,
            Act::Flood(message) => {
                while socket.write_all(format!("{message}\n").as_bytes()).is_ok() {}
                return;
            }
            Act::Exit => return,
        };
        for reply in replies {
            let _ = socket.write_all(format!("{reply}\n").as_bytes());
        }
    }
}

pub fn usual(message: &Value) -> Option<Value> {
    let result = match (message.get("id")?, message["method"].as_str()?) {
        (_, "initialize") => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": true}, "resources": {}},
            "serverInfo": {"name": "fake", "version": "1"},
        }),
        (_, "tools/list") => json!({"tools": [tool("echo")]}),
        (_, "tools/call") => {
            text(&format!("{} {}", message["params"]["name"], message["params"]["arguments"]))
        }
        (id, _) => {
            return Some(
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no such method"}}),
            );
        }
    };
    Some(answer(message, result))
}

pub fn answer(request: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}})
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}
