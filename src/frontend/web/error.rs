//! How a failed request is answered.
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

/// The page shows the text as it is.
pub struct HttpError(anyhow::Error);

pub type HttpResult<T> = Result<T, HttpError>;

impl From<anyhow::Error> for HttpError {
    fn from(error: anyhow::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, format!("{:#}", self.0)).into_response()
    }
}
