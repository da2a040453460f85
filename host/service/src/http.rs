//! Reads other servers' answers.

use lockgate_mcp::Fault;
use reqwest::{
    Response,
    header::{CONTENT_TYPE, HeaderMap},
};

pub async fn body(mut response: Response, bytes_max: usize) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| Fault::from(&error))? {
        body.extend_from_slice(&chunk);
        if body.len() > bytes_max {
            return Err(Fault::new(format!("its answer is past the limit of {bytes_max} bytes")));
        }
    }
    Ok(body)
}

pub fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    let given = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
}
