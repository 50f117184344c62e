//! ACP's content blocks.
use serde_json::{Value, json};

use crate::conversation::Image;

pub fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn image_block(image: &Image) -> Value {
    json!({"type": "image", "mimeType": image.media_type, "data": image.base64})
}
