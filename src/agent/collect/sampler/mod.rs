//! `--cpu-sampling`. A signal handler takes the samples, and the agent's thread works out whose code each was in.

mod actions;
mod collector;
mod handler;
mod sampling;
mod timers;
