//! Verifying an archive of the ledger.

mod alterations;
