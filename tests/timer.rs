//! The deadlines' thread. It is started once for each process, so this test has one of its own.

#![cfg(target_os = "linux")]

mod support;

use std::time::Duration;

use futures_executor::block_on;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use support::{body::stalling_after, *};

#[test]
fn deadlines_work_again_after_their_thread_failed_to_start() {
    let layer = layer().deadline(Duration::from_millis(50));
    let stalled = || signed("{}").map(|_| stalling_after("{"));

    // With no address space to spare, a new thread gets no stack.
    let (usual, request) = (getrlimit(Resource::As), stalled());
    setrlimit(
        Resource::As,
        Rlimit {
            current: Some(0),
            ..usual
        },
    )
    .unwrap();
    let response = block_on(send(&layer, request));
    setrlimit(Resource::As, usual).unwrap();
    assert_eq!(status_and_text(&response), (503, "overloaded"));

    let response = block_on(send(&layer, stalled()));
    assert_eq!(status_and_text(&response), (408, "body_timeout"));
}
