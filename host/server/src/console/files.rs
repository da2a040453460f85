//! The console's files, as they are written: there is no build step.

use axum::{
    http::header,
    response::{Html, IntoResponse, Response},
};
use lockgate_api::Error;

use crate::{extract::Path, problem::Problem};

macro_rules! embed {
    ($($path:literal)*) => { &[$(($path, include_str!(concat!("../../console/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embed! {
    "icon.svg" "base.css" "pages.css"
    "main.js" "api.js" "charts.js" "dom.js" "format.js" "shell.js" "sign-in.js" "text.js" "view.js" "widgets.js"
    "pages/agents.js" "pages/audit.js" "pages/card.js" "pages/call.js" "pages/changes.js" "pages/connections.js"
    "pages/inbox.js" "pages/indexes.js" "pages/overview.js" "pages/playground.js" "pages/policies.js" "pages/policy.js"
    "pages/remembered.js" "pages/review.js" "pages/run.js" "pages/runs.js" "pages/timeline.js"
};

pub async fn page() -> Html<&'static str> {
    Html(include_str!("../../console/index.html"))
}

pub async fn file(Path(path): Path<String>) -> Result<Response, Problem> {
    let (_, text) = FILES.iter().find(|(name, _)| *name == path).ok_or(Error::NotFound("file"))?;
    let media_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *text).into_response())
}
