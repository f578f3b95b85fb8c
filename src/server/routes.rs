//! The one table of calls, which gives both the routes and the OpenAPI document.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router};
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::SizeAbove;
use tower_http::decompression::RequestDecompressionLayer;

use super::openapi::{self, Describe};
use super::refusal::Refusal;
use super::transfer::receive;
use super::{Server, guard};
use crate::domain::Error;
use crate::domain::actor::{Actor, Permission};
use crate::warehouse::status::PACKED;
use crate::warehouse::{self as calls, Call};

pub const HEALTH: &str = "/healthz";

pub struct Route {
    /// Under `/v1/`.
    pub path: &'static str,
    pub describe: Describe,
    pub handler: MethodRouter<Arc<Server>>,
}

pub fn table() -> Vec<Route> {
    calls().into_iter().chain(super::attempts::routes()).collect()
}

fn calls() -> Vec<Route> {
    vec![
        call::<crate::domain::decision::Decision>(),
        call::<calls::audit::VerifyChain>(),
        call::<calls::budgets::Identify>(),
        call::<calls::budgets::Ledger>(),
        call::<calls::budgets::Reconcile>(),
        call::<calls::budgets::Reserve>(),
        call::<calls::feed::Changes>(),
        call::<calls::history::History>(),
        call::<calls::signals::PreviewIncident>(),
        call::<calls::notifications::Deliveries>(),
        call::<calls::pulls::TrackArtifacts>(),
        call::<calls::ingest::OfferOwners>(),
        call::<calls::ingest::moves::MovedFiles>(),
        call::<calls::retract::Retract>(),
        call::<calls::snapshot::BriefGate>(),
        call::<calls::snapshot::TakeSnapshot>(),
        call::<calls::import::Import>(),
        call::<calls::import::ImportProgress>(),
        call::<calls::prune::Prune>(),
        call::<calls::status::GetStatus>(),
        call::<calls::sweep::Sweep>(),
        call::<calls::tokens::CreateToken>(),
        call::<calls::tokens::ListTokens>(),
        call::<calls::tokens::RevokeTokens>(),
    ]
}

fn call<C: Call>() -> Route {
    Route { path: C::ROUTE, describe: openapi::call::<C>, handler: post(answer::<C>) }
}

pub fn router(server: Arc<Server>) -> Router {
    let calls =
        table().into_iter().fold(Router::new(), |all, one| all.route(&format!("/v1/{}", one.path), one.handler));
    calls
        .route("/v1/metrics", get(metrics))
        .route("/v1/openapi.json", get(async || Json(openapi::document())))
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .layer(RequestDecompressionLayer::new())
        .layer(from_fn_with_state(server.clone(), guard::admit))
        .route(HEALTH, get(health).fallback(wrong_method))
        .layer(from_fn_with_state(server.clone(), guard::observe))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(SizeAbove::new(1024)))
        .with_state(server)
}

async fn answer<C: Call>(
    State(server): State<Arc<Server>>,
    Extension(actor): Extension<Actor>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, Refusal> {
    let packed = C::PACKS && headers.get_all(ACCEPT).iter().any(|format| format == PACKED);
    let request = receive(body, &actor, C::PERMISSION).await?;
    let reply = server.lanes.for_call(C::PERMISSION, request.bytes).run(move || {
        let mut reply = server.warehouse.call(&actor, request.parse::<C>()?)?;
        match packed {
            true => postcard::to_stdvec(&reply).map_err(Error::unreachable),
            false => C::spell_out(&mut reply).and_then(|()| serde_json::to_vec(&reply).map_err(Error::unreachable)),
        }
    });
    Ok(([(CONTENT_TYPE, if packed { PACKED } else { openapi::JSON })], reply.await?))
}

async fn metrics(
    State(server): State<Arc<Server>>,
    Extension(actor): Extension<Actor>,
) -> Result<impl IntoResponse, Refusal> {
    actor.require(Permission::Read)?;
    let text = server.lanes.for_call(Permission::Read, 0).run(move || server.metrics.text(&server.warehouse));
    Ok(([(CONTENT_TYPE, super::metrics::MEDIA_TYPE)], text.await?))
}

/// Anyone may ask, so the reason for a failure goes only to the log.
async fn health(State(server): State<Arc<Server>>) -> Result<&'static str, Refusal> {
    let checked = server.lanes.for_tokens().run(move || server.warehouse.read(calls::mirror::events::head));
    checked.await.map(|_| "ok\n").map_err(|Refusal(status, error)| {
        tracing::error!(error = error.message, "unhealthy");
        Refusal(status, Error::unreachable("the database does not answer").hint("see the server's log"))
    })
}

async fn no_route() -> Refusal {
    let hint = format!("check the address; this is flakedesk {}", env!("CARGO_PKG_VERSION"));
    Refusal(StatusCode::NOT_FOUND, Error::unreachable("the server has no such route").hint(hint))
}

async fn wrong_method() -> Refusal {
    let error = Error::input("this route takes another method").hint("calls are POST; see GET /v1/openapi.json");
    Refusal(StatusCode::METHOD_NOT_ALLOWED, error)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn every_call_has_a_route() {
        let declared = regex::Regex::new(r#"const ROUTE: &(?:'static )?str = "([^"]+)""#).unwrap();
        let mut in_source = BTreeSet::new();
        for file in glob::glob("src/**/*.rs").unwrap() {
            let source = std::fs::read_to_string(file.unwrap()).unwrap();
            in_source.extend(declared.captures_iter(&source).map(|found| found[1].to_owned()));
        }
        assert_eq!(in_source, super::calls().iter().map(|route| route.path.to_owned()).collect());
    }
}
