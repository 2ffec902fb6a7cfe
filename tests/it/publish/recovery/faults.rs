//! A proxy that fails at random, the killing of the tool at a random write, and a run that stops after each write.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Sender, channel};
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
    /// With one, writes are not forwarded by the proxies but by whoever receives them.
    queue: Mutex<Option<Sender<QueuedWrite>>>,
}

struct QueuedWrite {
    request: Request,
    port: u16,
    reply_to: Sender<Vec<u8>>,
}

pub fn answer_with_faults(faults: &Faults, request: &Request, port: u16) -> Vec<u8> {
    faults.writes.fetch_add(request.writes().into(), Ordering::SeqCst);
    let queue = faults.queue.lock().unwrap().clone();
    if let Some(queue) = queue.filter(|_| request.writes()) {
        let (reply_to, reply) = channel();
        let _ = queue.send(QueuedWrite { request: request.clone(), port, reply_to });
        return reply.recv().unwrap_or_default();
    }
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

/// Runs the tool to its end, one write at a time, and calls `look` after each. Returns the number of writes.
pub fn step_through(mut command: Command, faults: &Faults, look: impl Fn()) -> usize {
    let (queue, queued) = channel();
    *faults.queue.lock().unwrap() = Some(queue);
    // A write waits for the looks after all those that are ahead of it.
    let mut tool = command.env("XTASK_DIST_HTTP_TIMEOUT", "120").stdout(Stdio::null()).spawn().unwrap();
    let mut writes = 0;
    while tool.try_wait().unwrap().is_none() {
        if let Ok(write) = queued.recv_timeout(Duration::from_millis(10)) {
            let reply = strict_s3::forward(&write.request, write.port);
            look();
            write.reply_to.send(reply).unwrap();
            writes += 1;
        }
    }
    *faults.queue.lock().unwrap() = None;
    assert!(tool.wait().unwrap().success());
    writes
}
