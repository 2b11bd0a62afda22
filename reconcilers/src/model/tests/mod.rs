//! Each decision, case by case. `model-check` shows what they add up to.

mod cluster;
mod course;
mod docs;
mod nodes;
mod others;
mod states;
mod words;
