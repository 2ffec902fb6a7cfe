//! A small HTTP server on loopback, for mocks and for faults before real servers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let lines: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut first = lines.first()?.split(' ').map(str::to_owned);
        let headers = lines[1..]
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let mut request =
            Self { method: first.next()?, path: first.next()?, headers: headers.collect(), body: Vec::new() };
        request.body = vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// A copy in which a header that the request has takes another value.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut request = self.clone();
        for (known, old) in &mut request.headers {
            if known == name {
                value.clone_into(old);
            }
        }
        request
    }

    pub fn writes(&self) -> bool {
        ["PUT", "POST", "PATCH", "DELETE"].contains(&self.method.as_str())
    }

    pub fn bytes(&self) -> Vec<u8> {
        let headers: String = self
            .headers
            .iter()
            .filter(|(name, _)| name != "connection")
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        [format!("{} {} HTTP/1.1\r\n{headers}connection: close\r\n\r\n", self.method, self.path).as_bytes(), &self.body]
            .concat()
    }

    /// The whole answer of the server on that port.
    pub fn forward(&self, port: u16) -> Vec<u8> {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let mut answer = Vec::new();
        // A server may answer before it has read all.
        let _ = stream.write_all(&self.bytes());
        let _ = stream.read_to_end(&mut answer);
        // Not every server says that it closes, and the client would use the connection again.
        let start = answer.iter().position(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        answer.splice(start..start, *b"connection: close\r\n");
        answer
    }
}

/// `headers` are whole lines.
pub fn answer(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} Status\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
        body.as_ref().len()
    );
    [head.as_bytes(), body.as_ref()].concat()
}

pub struct Server {
    pub port: u16,
    log: Arc<Mutex<Vec<Request>>>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    /// `respond` gives the bytes to send before the connection closes.
    pub fn start(respond: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), log: Arc::default(), stopped: Arc::default() };
        let respond = Arc::new(respond);
        let log = server.log.clone();
        let stopped = server.stopped.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let respond = respond.clone();
                let log = log.clone();
                std::thread::spawn(move || {
                    if let Some(request) = Request::read(&stream) {
                        log.lock().unwrap().push(Request {
                            body: request.body.iter().copied().take(4096).collect(),
                            ..request.clone()
                        });
                        let _ = stream.write_all(&respond(&request));
                    }
                });
            }
        });
        server
    }

    /// Passes every request on to a real server, and logs it.
    pub fn before(port: u16) -> Self {
        Self::start(move |request| request.forward(port))
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The requests since the last call, with the starts of their bodies.
    pub fn take_log(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// The status and body of a GET.
pub fn get(port: u16, path: &str, headers: &[(&str, &str)]) -> (u16, Vec<u8>) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    write!(stream, "GET {path} HTTP/1.0\r\nhost: 127.0.0.1:{port}\r\n{headers}\r\n").unwrap();
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    let body = bytes.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4;
    (String::from_utf8_lossy(&bytes[9..12]).parse().unwrap(), bytes[body..].to_vec())
}
