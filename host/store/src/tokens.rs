//! Reads a member's token together with its member.

use lockgate_gate::Name;

use crate::{ObjectRecord, Result, Store, sql::params};

/// Both databases read `json(text) ->> 'key'` alike.
const SELECT: &str = "SELECT token.value, token.secret, member.value \
    FROM ({rows}) AS wanted CROSS JOIN objects AS token CROSS JOIN objects AS member \
    WHERE token.tenant = column1 AND token.kind = 'token' AND token.name = column2 \
    AND member.tenant = column1 AND member.kind = 'member' \
    AND member.name = json(token.value) ->> 'member'";

impl Store {
    /// A token, and the JSON of the member that it names, as they were at one moment.
    pub async fn token_and_member(
        &self,
        tenant: &Name,
        token: &Name,
    ) -> Result<Option<(ObjectRecord, String)>> {
        let wanted = || params![tenant, token];
        let mut rows = match self.database.fetch_now(SELECT, wanted) {
            Some(rows) => rows?,
            None => Box::pin(self.database.fetch_with_rows(SELECT, vec![wanted()])).await?,
        };
        let Some(row) = rows.first_mut() else { return Ok(None) };
        Ok(Some((ObjectRecord { value: row.next()?, secret: row.next()? }, row.next()?)))
    }
}
