//! The two routes that stream: runs in and attempts out.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Json};
use axum::routing::post;
use schemars::JsonSchema;
use serde::Deserialize;

use super::openapi::{JSON, JSON_LINES, operation};
use super::refusal::Refusal;
use super::routes::Route;
use super::{Server, transfer};
use crate::domain::Error;
use crate::domain::actor::{Actor, Permission};
use crate::domain::ingress::Event;
use crate::domain::report::Run;
use crate::warehouse::ingest::Ingested;
use crate::warehouse::status::PACKED;

/// About how many bytes of JSON a packed byte stands for.
const PACKING: u64 = 6;

/// Export attempts as ingress events, run by run, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExportAttempts {
    /// Every repository if left out.
    repo: Option<String>,
}

pub fn routes() -> [Route; 2] {
    [
        Route {
            path: "ingest",
            describe: |schemas| operation::<Run, Ingested>(schemas, Permission::Ingest, [JSON_LINES, JSON]),
            handler: post(ingest),
        },
        Route {
            path: "export/attempts",
            describe: |schemas| operation::<ExportAttempts, Event>(schemas, Permission::Read, [JSON, JSON_LINES]),
            handler: post(export),
        },
    ]
}

async fn ingest(
    State(server): State<Arc<Server>>,
    Extension(actor): Extension<Actor>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Ingested>, Refusal> {
    let format = headers.get(CONTENT_TYPE).and_then(|format| format.to_str().ok()).unwrap_or_default();
    let packed = format == PACKED;
    if !packed && format.split(';').next() == PACKED.split(';').next() {
        let error = Error::unreachable("the runs are packed for another release").hint("send them again");
        return Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    let request = transfer::receive(body, &actor, Permission::Ingest).await?;
    let lane = server.lanes.for_call(Permission::Ingest, request.bytes * if packed { PACKING } else { 1 });
    let stored = lane.run(move || match packed {
        true => server.warehouse.ingest(&actor, request.parse_frames()?),
        false => server.warehouse.ingest(&actor, request.parse_lines()?),
    });
    stored.await.map(Json)
}

async fn export(
    State(server): State<Arc<Server>>,
    Extension(actor): Extension<Actor>,
    body: Body,
) -> Result<impl IntoResponse, Refusal> {
    let request = transfer::receive(body, &actor, Permission::Read).await?;
    let lines = transfer::stream_out(server.lanes.for_export(), move |out| {
        server.warehouse.export_attempts(&actor, request.parse::<ExportAttempts>()?.repo.as_deref(), out)
    });
    Ok(([(CONTENT_TYPE, JSON_LINES)], lines.await?))
}
