//! Reads a list that the server gives one page at a time.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Client, Result, client::parse};

/// Each page's `next` is sent as the following request's `after`.
pub struct Pages<'a> {
    client: &'a Client,
    path: Vec<&'a str>,
    query: Vec<(&'a str, &'a str)>,
    after: Option<String>,
    is_finished: bool,
}

impl Client {
    pub fn pages<'a>(&'a self, path: &[&'a str], query: &[(&'a str, &'a str)]) -> Pages<'a> {
        Pages {
            client: self,
            path: path.to_vec(),
            query: query.to_vec(),
            after: None,
            is_finished: false,
        }
    }
}

impl Pages<'_> {
    /// Starts after this position.
    pub fn after(self, position: impl ToString) -> Self {
        Self { after: Some(position.to_string()), ..self }
    }

    /// `None` once the last page has been read.
    pub async fn next_page<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        if self.is_finished {
            return Ok(None);
        }
        let mut query = self.query.clone();
        query.extend(self.after.as_deref().map(|after| ("after", after)));
        let page = self.client.get_bytes(&self.path, &query).await?;
        self.after = next_position(&page)?;
        self.is_finished = self.after.is_none();
        parse(&page).map(Some)
    }
}

fn next_position(page: &[u8]) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Page {
        next: Option<Value>,
    }
    Ok(parse::<Page>(page)?.next.map(|next| match next {
        Value::String(name) => name,
        number => number.to_string(),
    }))
}

#[cfg(test)]
mod tests {
    use super::next_position;

    #[test]
    fn the_next_position_is_a_name_or_a_number_and_the_last_page_has_none() {
        for (page, expected) in [
            (r#"{"items": [], "next": "a-b"}"#, Some("a-b")),
            (r#"{"next": 18446744073709551615}"#, Some("18446744073709551615")),
            (r#"{"next": null}"#, None),
            (r#"{"items": []}"#, None),
        ] {
            assert_eq!(next_position(page.as_bytes()).unwrap().as_deref(), expected, "{page}");
        }
        assert!(next_position(b"<html>").unwrap_err().is_failure());
    }
}
