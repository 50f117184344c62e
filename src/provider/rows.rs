//! The built-in providers that have one address.

use crate::spec::{Dialect, Protocol};

pub struct BuiltIn {
    pub name: &'static str,
    pub protocol: Protocol,
    pub dialect: Dialect,
    pub base_url: &'static str,
    pub url_variable: &'static str,
    pub key_variables: &'static [&'static str],
    /// The usual model and the small one. A server that the user runs has neither.
    pub models: Option<(&'static str, &'static str)>,
}

pub const CHAT: BuiltIn = BuiltIn {
    name: "",
    protocol: Protocol::Chat,
    dialect: Dialect::Common,
    base_url: "",
    url_variable: "",
    key_variables: &[],
    models: None,
};

/// The providers, in the order in which their keys are looked for when no model is set.
pub const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "anthropic",
        protocol: Protocol::Anthropic,
        base_url: "https://api.anthropic.com",
        url_variable: "ANTHROPIC_BASE_URL",
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        models: Some(("sonnet", "haiku")),
        ..CHAT
    },
    BuiltIn {
        name: "openai",
        protocol: Protocol::Responses,
        dialect: Dialect::OpenAi,
        base_url: "https://api.openai.com/v1",
        url_variable: "OPENAI_BASE_URL",
        key_variables: &["OPENAI_API_KEY"],
        models: Some(("gpt-6.2-sol", "gpt-6-luna")),
    },
    BuiltIn {
        name: "google",
        protocol: Protocol::Gemini,
        base_url: "https://generativelanguage.googleapis.com",
        url_variable: "GOOGLE_GEMINI_BASE_URL",
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        models: Some(("gemini-4-neon", "gemini-3.8-flash")),
        ..CHAT
    },
    BuiltIn {
        name: "openrouter",
        dialect: Dialect::OpenRouter,
        base_url: "https://openrouter.ai/api/v1",
        url_variable: "OPENROUTER_BASE_URL",
        key_variables: &["OPENROUTER_API_KEY"],
        models: Some(("anthropic/claude-sonnet-5.6", "openai/gpt-oss-20b")),
        ..CHAT
    },
    BuiltIn {
        name: "deepseek",
        dialect: Dialect::DeepSeek,
        base_url: "https://api.deepseek.com/v1",
        url_variable: "DEEPSEEK_BASE_URL",
        key_variables: &["DEEPSEEK_API_KEY"],
        models: Some(("deepseek-v4-pro", "deepseek-flash")),
        ..CHAT
    },
    BuiltIn {
        name: "mistral",
        dialect: Dialect::Mistral,
        base_url: "https://api.mistral.ai/v1",
        url_variable: "MISTRAL_BASE_URL",
        key_variables: &["MISTRAL_API_KEY"],
        models: Some(("mistral-large-latest", "mistral-small-latest")),
        ..CHAT
    },
    BuiltIn {
        name: "groq",
        dialect: Dialect::Groq,
        base_url: "https://api.groq.com/openai/v1",
        url_variable: "GROQ_BASE_URL",
        key_variables: &["GROQ_API_KEY"],
        models: Some(("openai/gpt-oss-120b", "openai/gpt-oss-20b")),
        ..CHAT
    },
    BuiltIn {
        name: "cerebras",
        dialect: Dialect::Groq,
        base_url: "https://api.cerebras.ai/v1",
        url_variable: "CEREBRAS_BASE_URL",
        key_variables: &["CEREBRAS_API_KEY"],
        models: Some(("gpt-oss-120b", "gpt-oss-120b")),
        ..CHAT
    },
    BuiltIn {
        name: "xai",
        protocol: Protocol::Responses,
        base_url: "https://api.x.ai/v1",
        url_variable: "XAI_BASE_URL",
        key_variables: &["XAI_API_KEY"],
        models: Some(("grok-4.7", "grok-4.3")),
        ..CHAT
    },
    BuiltIn {
        name: "zai",
        dialect: Dialect::Zai,
        base_url: "https://api.z.ai/api/coding/paas/v4",
        url_variable: "ZAI_BASE_URL",
        key_variables: &["ZAI_API_KEY"],
        models: Some(("glm-5.4", "glm-5.3-flash")),
        ..CHAT
    },
    BuiltIn {
        name: "moonshot",
        dialect: Dialect::Moonshot,
        base_url: "https://api.moonshot.ai/v1",
        url_variable: "MOONSHOT_BASE_URL",
        key_variables: &["MOONSHOT_API_KEY"],
        models: Some(("kimi-k3.1-pro", "kimi-k2.7-code")),
        ..CHAT
    },
    BuiltIn {
        name: "minimax",
        protocol: Protocol::Anthropic,
        base_url: "https://api.minimax.io/anthropic",
        url_variable: "MINIMAX_BASE_URL",
        key_variables: &["MINIMAX_API_KEY"],
        models: Some(("MiniMax-M4", "MiniMax-M3.1-Flash")),
        ..CHAT
    },
    BuiltIn {
        name: "together",
        dialect: Dialect::Together,
        base_url: "https://api.together.ai/v1",
        url_variable: "TOGETHER_BASE_URL",
        key_variables: &["TOGETHER_API_KEY"],
        models: Some(("moonshotai/Kimi-K3.1-Pro", "zai-org/GLM-5.3-Flash")),
        ..CHAT
    },
    BuiltIn {
        name: "fireworks",
        base_url: "https://api.fireworks.ai/inference/v1",
        url_variable: "FIREWORKS_BASE_URL",
        key_variables: &["FIREWORKS_API_KEY"],
        models: Some((
            "accounts/fireworks/models/kimi-k3p1-pro",
            "accounts/fireworks/models/glm-5p3-flash",
        )),
        ..CHAT
    },
    BuiltIn {
        name: "ollama",
        protocol: Protocol::Ollama,
        base_url: "http://127.0.0.1:11434",
        url_variable: "OLLAMA_HOST",
        key_variables: &["OLLAMA_API_KEY"],
        ..CHAT
    },
    BuiltIn {
        name: "llamacpp",
        base_url: "http://127.0.0.1:8080/v1",
        url_variable: "LLAMACPP_BASE_URL",
        key_variables: &["LLAMACPP_API_KEY"],
        ..CHAT
    },
    BuiltIn {
        name: "lmstudio",
        base_url: "http://127.0.0.1:1234/v1",
        url_variable: "LMSTUDIO_BASE_URL",
        key_variables: &["LMSTUDIO_API_KEY"],
        ..CHAT
    },
    BuiltIn {
        name: "vllm",
        base_url: "http://127.0.0.1:8000/v1",
        url_variable: "VLLM_BASE_URL",
        key_variables: &["VLLM_API_KEY"],
        ..CHAT
    },
];
