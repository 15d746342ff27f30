//! An HTTP service that keeps JSON sessions in sharded maps, on axum and two tokio workers.
//!
//! It is a crate of its own so that it is compiled once for all the allocators.
//!
//! - `POST /sessions/ID` parses a session, replaces the one with that id, and answers with a copy
//!   of its `user`.
//! - `POST /keep/PERCENT` drops all the sessions but that share.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

const SHARDS: usize = 32;

type Sessions = Arc<[Mutex<HashMap<usize, Value>>; SHARDS]>;

/// Serves on loopback until the runtime is dropped, and gives the port.
pub fn start() -> io::Result<(Runtime, u16)> {
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let port = listener.local_addr()?.port();
    let router = Router::new()
        .route("/sessions/{id}", post(replace))
        .route("/keep/{percent}", post(keep))
        .with_state(Sessions::default());
    runtime.spawn(axum::serve(listener, router).into_future());
    Ok((runtime, port))
}

async fn replace(
    State(sessions): State<Sessions>,
    Path(id): Path<usize>,
    body: Bytes,
) -> Result<impl IntoResponse, StatusCode> {
    let session: Value = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let user = session["user"].clone();
    // Bound, so that it is dropped after the lock is released.
    let _old = sessions[id % SHARDS].lock().unwrap().insert(id, session);
    Ok(([(header::CONTENT_TYPE, "application/json")], user.to_string()))
}

async fn keep(State(sessions): State<Sessions>, Path(percent): Path<usize>) {
    for shard in &*sessions {
        shard.lock().unwrap().retain(|id, _| id % 100 < percent);
    }
}
