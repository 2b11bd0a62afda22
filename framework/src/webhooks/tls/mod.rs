//! Serving webhooks over HTTPS, with a certificate that the replicas keep among themselves.

mod certificates;
mod keeper;
mod server;
