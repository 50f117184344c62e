//! Sign in with ChatGPT, by OpenAI's flow for open-source programs that run on the user's machine.

mod id_token;
mod sign_in;
mod tokens;

pub use sign_in::PendingSignIn;
pub use tokens::{RENEW_FLAG, RenewalDelayed, current_token, renew, sign_out};

pub const USAGE_PAGE: &str = "https://chatgpt.com/settings/usage";
