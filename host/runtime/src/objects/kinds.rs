//! The kind under which each type is stored.

use lockgate_api::{
    AgentRole, Capability, Connection, Error, Hold, Index, LogKeys, Loop, Member, Profile, Result,
    Revocation, Settings, StoredAgent, Table, Token, Webhook,
};
use lockgate_store::{HOLD_KIND, WEBHOOK_KIND};
use serde::{Serialize, de::DeserializeOwned};

/// Something that a tenant keeps under a name.
pub trait Object: Serialize + DeserializeOwned {
    const KIND: &str;

    fn read(value: &str) -> Result<Self> {
        serde_json::from_str(value).map_err(Error::damaged)
    }
}

impl Object for Capability {
    const KIND: &str = "capability";
}

impl Object for Connection {
    const KIND: &str = "connection";
}

impl Object for Hold {
    const KIND: &str = HOLD_KIND;
}

impl Object for Member {
    const KIND: &str = "member";
}

impl Object for Table {
    const KIND: &str = "table";
}

impl Object for Token {
    const KIND: &str = "token";
}

impl Object for Profile {
    const KIND: &str = "profile";
}

impl Object for Settings {
    const KIND: &str = "tenant";
}

impl Object for Webhook {
    const KIND: &str = WEBHOOK_KIND;
}

impl Object for Index {
    const KIND: &str = "index";
}

impl Object for Loop {
    const KIND: &str = "loop";
}

impl Object for StoredAgent {
    const KIND: &str = "agent";
}

impl Object for AgentRole {
    const KIND: &str = "role";
}

impl Object for Revocation {
    const KIND: &str = "revocation";
}

impl Object for LogKeys {
    const KIND: &str = "log_key";
}
