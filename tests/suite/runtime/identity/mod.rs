//! Who a caller is, and what a tenant holds.

mod tenants;
