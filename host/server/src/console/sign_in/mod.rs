//! Signing in to the console: with a token, a link or OpenID Connect.

mod oidc;
mod sessions;

pub use oidc::{OidcAnswer, OidcClaim, OidcProvider};
pub use sessions::Session;
pub use sessions::{SESSION_LIFE, SignIn};
