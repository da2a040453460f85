//! The console's files, as they are written: there is no build step.

use axum::{
    http::header,
    response::{Html, IntoResponse, Response},
};
use include_dir::{Dir, include_dir};
use lockgate_api::Error;

use crate::{extract::Path, problem::Problem};

/// `build.rs` has cargo compile this again when a file is added, changed or removed.
static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/console");

pub async fn page() -> Html<&'static str> {
    Html(include_str!("../../console/index.html"))
}

pub async fn file(Path(path): Path<String>) -> Result<Response, Problem> {
    let file = FILES.get_file(&path).ok_or(Error::NotFound("file"))?;
    let media_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("js") => "text/javascript; charset=utf-8",
        _ => return Err(Error::NotFound("file").into()),
    };
    Ok(([(header::CONTENT_TYPE, media_type)], file.contents()).into_response())
}
