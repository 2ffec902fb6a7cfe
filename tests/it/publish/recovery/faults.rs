//! A proxy that fails at random, and the killing of the tool at a random write.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::http::{Request, answer};
use crate::support::{Seeded, strict_s3};

/// What the four proxies share.
#[derive(Default)]
pub struct Faults {
    /// With none, nothing fails.
    pub random: Mutex<Option<Seeded>>,
    pub writes: AtomicUsize,
    in_flight: AtomicUsize,
}

pub fn answer_with_faults(faults: &Faults, request: &Request, port: u16) -> Vec<u8> {
    faults.writes.fetch_add(request.writes().into(), Ordering::SeqCst);
    let roll =
        faults.random.lock().unwrap().as_mut().map(|random| random.below(if request.writes() { 60 } else { 600 }));
    let forward = || {
        faults.in_flight.fetch_add(1, Ordering::SeqCst);
        let answer = strict_s3::forward(request, port);
        faults.in_flight.fetch_sub(1, Ordering::SeqCst);
        answer
    };
    match roll {
        Some(0) => answer(503, "", "busy"),
        Some(1) => answer(429, "retry-after: 0\r\n", ""),
        // The server does its work, and the reply is lost, cut, or replaced by a gateway's.
        Some(2) => {
            forward();
            Vec::new()
        }
        Some(3) => {
            let mut reply = forward();
            reply.pop();
            reply.truncate(12);
            reply
        }
        Some(4) => {
            forward();
            answer(502, "", "")
        }
        // The request is cut inside its body.
        Some(5) => {
            let bytes = request.bytes();
            let _ = std::net::TcpStream::connect(("127.0.0.1", port))
                .unwrap()
                .write_all(&bytes[..bytes.len() - request.body.len().div_ceil(2)]);
            Vec::new()
        }
        Some(6) if faults.writes.load(Ordering::SeqCst).is_multiple_of(4) => {
            std::thread::sleep(Duration::from_secs(3));
            Vec::new()
        }
        _ => forward(),
    }
}

/// Runs the tool until it has sent this many writing requests or has ended, and waits until the servers are idle.
pub fn kill_after(mut command: Command, writes: usize, faults: &Faults) {
    let deadline = faults.writes.load(Ordering::SeqCst) + writes;
    let mut tool = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while faults.writes.load(Ordering::SeqCst) < deadline && tool.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    tool.kill().unwrap();
    tool.wait().unwrap();
    while faults.in_flight.load(Ordering::SeqCst) > 0 {
        std::thread::sleep(Duration::from_millis(5));
    }
}
