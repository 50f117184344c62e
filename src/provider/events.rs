//! The JSON events in a response, whether it is server-sent events or one object to a line.

use std::time::Duration;

use reqwest::Response;
use serde_json::Value;
use tokio::time::timeout;

use super::attempt_error::{AttemptCause, AttemptError};
use crate::text;

const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_STREAM_BYTES: usize = 256 << 20;
/// How long the end of the body is awaited after the last event, to keep the connection.
const LINGER: Duration = Duration::from_millis(200);
/// The session's thread can handle no interrupt while it is parsing.
const BYTES_BETWEEN_YIELDS: usize = 32 << 10;

pub enum StreamEvent {
    Json(Value),
    /// The `[DONE]` of Chat Completions.
    Done,
}

pub struct EventStream {
    response: Response,
    idle_timeout: Duration,
    buffer: Vec<u8>,
    /// Where the next line starts in the buffer, and how far its end has been looked for.
    start: usize,
    searched: usize,
    /// The lines so far of an event that spans several.
    pending: String,
    received: usize,
    read_since_yield: usize,
    ended: bool,
}

impl EventStream {
    pub fn new(response: Response, idle_timeout: Duration) -> Self {
        Self {
            response,
            idle_timeout,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            pending: String::new(),
            received: 0,
            read_since_yield: 0,
            ended: false,
        }
    }

    pub async fn next(&mut self) -> Result<Option<StreamEvent>, AttemptError> {
        if self.read_since_yield >= BYTES_BETWEEN_YIELDS {
            self.read_since_yield = 0;
            tokio::task::yield_now().await;
        }
        loop {
            while let Some(length) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
                let line =
                    String::from_utf8_lossy(&self.buffer[self.start..self.searched + length]);
                self.searched += length + 1;
                self.read_since_yield += self.searched - self.start;
                self.start = self.searched;
                let line = line.trim_start_matches('\u{feff}').trim();
                if let Some(event) = read_line(line, &mut self.pending)? {
                    return Ok(Some(event));
                }
            }
            if self.ended {
                return Ok(None);
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.searched = self.buffer.len();
            self.fill().await?;
        }
    }

    pub async fn finish(mut self) {
        let rest = async { while let Ok(Some(_)) = self.response.chunk().await {} };
        let _ = timeout(LINGER, rest).await;
        // Lets the connection return to the pool, or a quick next round would open another.
        tokio::task::yield_now().await;
    }

    async fn fill(&mut self) -> Result<(), AttemptError> {
        let too_large = |what, limit| {
            let detail = format!("{what} passed the limit of {}", text::size(limit as u64));
            Err(AttemptCause::OverLimit.error(&detail))
        };
        if self.buffer.len() + self.pending.len() > MAX_EVENT_BYTES {
            return too_large("one event", MAX_EVENT_BYTES);
        }
        if self.received > MAX_STREAM_BYTES {
            return too_large("the stream", MAX_STREAM_BYTES);
        }
        let chunk = timeout(self.idle_timeout, self.response.chunk()).await;
        let chunk = chunk.map_err(|_| AttemptError::silence(self.idle_timeout))?;
        let chunk = chunk.map_err(AttemptError::network)?;
        self.ended = chunk.is_none();
        // The last event need not be followed by a line end.
        let bytes = chunk.as_deref().unwrap_or(b"\n\n");
        self.received += bytes.len();
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }
}

fn read_line(line: &str, pending: &mut String) -> Result<Option<StreamEvent>, AttemptError> {
    let malformed =
        |text: &str| AttemptCause::Malformed.error(&format!("it sent {:?}", text::clip(text, 80)));
    if line.is_empty() && !pending.is_empty() {
        let whole = std::mem::take(pending);
        return match serde_json::from_str(&whole) {
            Ok(event) => Ok(Some(StreamEvent::Json(event))),
            Err(error) if error.is_eof() => {
                Err(AttemptCause::Transient.error("the stream broke off"))
            }
            Err(_) => Err(malformed(&whole)),
        };
    }
    let data = match line.split_once(':').unwrap_or((line, "")) {
        ("data" | "error", data) => data.trim_start(),
        ("" | "event" | "id" | "retry", _) => return Ok(None),
        _ if line.starts_with('{') || !pending.is_empty() => line,
        _ => return Err(malformed(line)),
    };
    if data == "[DONE]" {
        return Ok(Some(StreamEvent::Done));
    }
    // Most events are one line, and some servers leave out the blank line after it.
    if pending.is_empty() && !data.is_empty() {
        match serde_json::from_str::<Value>(data) {
            Ok(error) if line.starts_with("error") => return Err(AttemptError::in_stream(&error)),
            Ok(event) => return Ok(Some(StreamEvent::Json(event))),
            Err(error) if !error.is_eof() => return Err(malformed(data)),
            Err(_) => {}
        }
    }
    pending.push_str(data);
    Ok(None)
}
