//! Headers and OAuth, against a server that is its own authorization server.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use super::fake::usual;
use super::{list, results, set_servers, world_with};
use crate::support::{Run, World};

#[derive(Default)]
struct Issuer {
    origin: String,
    /// The number of the one access token, and the one refresh token, that are good.
    generation: u32,
    is_expired: bool,
    needs_write_scope: bool,
    scope: String,
    sign_ins: u32,
    /// What the redirect carries besides its `state`, in place of a code.
    redirect: Option<&'static str>,
}

fn start() -> (Arc<Mutex<Issuer>>, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let issuer = Arc::new(Mutex::new(Issuer { origin: origin.clone(), ..Issuer::default() }));
    let shared = issuer.clone();
    let serve = move |uri: Uri, headers: HeaderMap, body: String| async move {
        shared.lock().unwrap().respond(&uri, &headers, &body)
    };
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, axum::Router::new().fallback(serve)).await
        })
    });
    (issuer, format!("{origin}/mcp"))
}

impl Issuer {
    fn respond(&mut self, uri: &Uri, headers: &HeaderMap, body: &str) -> Response {
        let origin = self.origin.clone();
        let form: HashMap<String, String> =
            url::form_urlencoded::parse(uri.query().unwrap_or(body).as_bytes())
                .into_owned()
                .collect();
        let authorization = headers.get("authorization").map_or("", |it| it.to_str().unwrap());
        let json = match uri.path() {
            "/mcp" => return self.mcp(authorization, body),
            "/about" => {
                json!({"resource": origin, "authorization_servers": [origin], "scopes_supported": ["read"]})
            }
            "/.well-known/oauth-authorization-server" => json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            }),
            "/register" => {
                json!({"client_id": "id", "client_secret": "secret", "redirect_uris": []})
            }
            "/authorize" => {
                assert_eq!(form["code_challenge_method"], "S256");
                (self.sign_ins, self.scope) = (self.sign_ins + 1, form["scope"].clone());
                let outcome = self.redirect.unwrap_or("code=c");
                let back = format!("{}?state={}&{outcome}", form["redirect_uri"], form["state"]);
                return Redirect::to(&back).into_response();
            }
            "/token" => {
                let is_good = form.contains_key("code_verifier")
                    || form["refresh_token"] == format!("refresh-{}", self.generation);
                if !is_good || authorization != "Basic aWQ6c2VjcmV0" || form["resource"] != origin {
                    return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"})))
                        .into_response();
                }
                (self.generation, self.is_expired) = (self.generation + 1, false);
                let [access, refresh] =
                    ["access", "refresh"].map(|kind| format!("{kind}-{}", self.generation));
                json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})
            }
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        Json(json).into_response()
    }

    fn mcp(&self, authorization: &str, body: &str) -> Response {
        let refuse = |status: StatusCode, more: &str| {
            let challenge = format!(r#"Bearer {more}resource_metadata="{}/about""#, self.origin);
            (status, [("www-authenticate", challenge)]).into_response()
        };
        if self.is_expired || authorization != format!("Bearer access-{}", self.generation) {
            return refuse(StatusCode::UNAUTHORIZED, "");
        }
        let Ok(message) = serde_json::from_str::<Value>(body) else {
            return StatusCode::METHOD_NOT_ALLOWED.into_response();
        };
        if message["method"] == "tools/call"
            && self.needs_write_scope
            && !self.scope.contains("write")
        {
            return refuse(StatusCode::FORBIDDEN, r#"error="insufficient_scope", scope="write", "#);
        }
        usual(&message).map_or(StatusCode::ACCEPTED.into_response(), |it| Json(it).into_response())
    }
}

const BROWSER: (&str, &str) = ("BROWSER", "curl -sL");

fn login(world: &World) -> Run {
    Run::of(world.command("mcp login s").envs([BROWSER]))
}

fn echo(world: &World) -> String {
    results(world, [("mcp__s__echo", json!({}))]).remove(0)
}

#[test]
fn sign_in_waits_to_be_asked_for_refreshes_and_is_forgotten() {
    let (issuer, url) = start();
    let world = world_with(json!({"s": {"url": url}}));
    Run::of(world.command("mcp list").envs([BROWSER])).ok().prints("needs sign-in");
    assert_eq!(issuer.lock().unwrap().sign_ins, 0);

    login(&world).ok().says("/authorize?").says("Signed in to s");
    let file = world.path("~/.clyde/mcp_oauth.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for generation in 2..4 {
        issuer.lock().unwrap().is_expired = true;
        assert_eq!(echo(&world), r#""echo" {}"#);
        assert_eq!(world.files_holding(&format!("access-{generation}")), [file.as_path()]);
    }
    world.chat(
        "-p go",
        [crate::support::call("Read", json!({"file_path": file})), crate::support::say("1")],
    );
    assert!(world.model.last_request().last_result().contains("Denied"));

    world.run("mcp logout s").ok().says("Signed out");
    assert!(world.files_holding("refresh-3").is_empty());
    assert_eq!(list(&world)[0]["state"], "needs sign-in");
}

#[test]
fn tokens_that_the_first_release_stored_are_sent_and_refreshed() {
    let (issuer, url) = start();
    let world = world_with(json!({"s": {"url": url}}));
    let stored = include_str!("../config/released/mcp_oauth.json");
    let origin = issuer.lock().unwrap().origin.clone();
    world.write("~/.clyde/mcp_oauth.json", stored.replace("http://127.0.0.1:46363", &origin));
    issuer.lock().unwrap().generation = 1;
    for is_expired in [false, true] {
        issuer.lock().unwrap().is_expired = is_expired;
        assert_eq!(echo(&world), r#""echo" {}"#);
    }
    let issuer = issuer.lock().unwrap();
    assert_eq!((issuer.generation, issuer.sign_ins), (2, 0));
}

#[test]
fn a_session_signs_in_and_a_revoked_token_needs_sign_in_again() {
    let (issuer, url) = start();
    let world = world_with(json!({"s": {"type": "http", "url": url}}));
    Run::with_stdin(world.command("").envs([BROWSER]), "/mcp login s\n")
        .ok()
        .prints("mcp__s__echo");
    issuer.lock().unwrap().generation = 9;
    assert!(echo(&world).contains("needs sign-in"));
    assert_eq!(issuer.lock().unwrap().sign_ins, 1);
}

#[test]
fn the_next_sign_in_adds_the_scope_that_a_call_lacked() {
    let (issuer, url) = start();
    issuer.lock().unwrap().needs_write_scope = true;
    let world = world_with(json!({"s": {"url": url}}));
    login(&world).ok();
    assert!(echo(&world).contains("needs sign-in"));
    login(&world).ok();
    assert_eq!(issuer.lock().unwrap().scope, "read write");
    assert_eq!(echo(&world), r#""echo" {}"#);
}

#[test]
fn a_sign_in_that_fails_keeps_the_old_tokens() {
    let (issuer, url) = start();
    let world = world_with(json!({"s": {"url": url}}));
    login(&world).ok();
    for (redirect, cause) in
        [("error=access_denied", "access_denied"), ("code=c&iss=other", "issuer")]
    {
        issuer.lock().unwrap().redirect = Some(redirect);
        login(&world).exits(1).says(cause);
    }
    assert_eq!(list(&world)[0]["state"], "connected");
}

#[test]
fn tokens_belong_to_a_url_and_not_to_a_name() {
    let ((_, url), (other, other_url)) = (start(), start());
    let world = world_with(json!({"s": {"url": url}}));
    login(&world).ok();
    other.lock().unwrap().generation = 1;
    set_servers(&world, json!({"s": {"url": other_url}}));
    assert_eq!(list(&world)[0]["state"], "needs sign-in");
}

#[test]
fn an_authorization_header_is_kept_to() {
    let (_, url) = start();
    let world = world_with(
        json!({"s": {"url": url, "headers": {"Authorization": "Bearer ${TOKEN:-wrong}"}}}),
    );
    Run::of(world.command("mcp list").env("TOKEN", "access-0")).ok().prints("connected");
    world.run("mcp list").ok().prints("refused the Authorization header");
    login(&world).exits(1).says("remove the header");
}
