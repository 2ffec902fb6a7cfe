//! Real repository servers on loopback. Each takes writes from `USER` with `PASSWORD`.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rusty_s3::S3Action;

use super::{fill, fixture, http, wait_until, write};

pub const USER: &str = "publisher";
pub const PASSWORD: &str = "correct-horse-battery";
/// Of `USER` and `PASSWORD`.
pub const BASIC: &str = "Basic cHVibGlzaGVyOmNvcnJlY3QtaG9yc2UtYmF0dGVyeQ==";

pub struct Daemon {
    pub port: u16,
    child: Child,
    dir: tempfile::TempDir,
}

impl Daemon {
    /// `command` is given a folder with `data/` and `passwords`, and a port.
    fn start(command: impl Fn(&Path, u16) -> Command) -> Self {
        // Another test may take the port between its choice and its use.
        for _ in 0..5 {
            let dir = tempfile::tempdir().unwrap();
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            fs_err::create_dir(dir.path().join("data")).unwrap();
            // `htpasswd -B` and `htpasswd -m` made these of `USER` and `PASSWORD`.
            write(dir.path().join("passwords"), fixture!("servers/bcrypt.htpasswd"));
            write(dir.path().join("md5-passwords"), fixture!("servers/md5.htpasswd"));
            let log = fs_err::File::create(dir.path().join("log")).unwrap().into_file();
            let child = command(dir.path(), port)
                .current_dir(dir.path())
                .stdin(Stdio::null())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn();
            let mut daemon = Self { port, child: child.expect("ci/test installs the servers"), dir };
            while daemon.child.try_wait().unwrap().is_none() {
                if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                    return daemon;
                }
                std::thread::sleep(Duration::from_millis(30));
            }
            eprintln!("{}", super::read(daemon.dir.path().join("log")));
        }
        panic!("the server does not start");
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn data(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// Anyone may read.
    pub fn nginx() -> Self {
        Self::start(|dir, port| {
            write(dir.join("nginx.conf"), fill(fixture!("servers/nginx.conf"), &[("port", &port)]));
            let mut nginx = Command::new("nginx");
            nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir);
            nginx
        })
    }

    pub fn pypiserver() -> Self {
        Self::start(|_, port| {
            let mut server = Command::new("pypi-server");
            server.args(format!("run -i 127.0.0.1 -p {port} -P md5-passwords -a update --disable-fallback --hash-algo sha256 --backend simple-dir data").split(' '));
            server
        })
    }

    pub fn registry() -> Self {
        Self::registry_with("{htpasswd: {realm: registry, path: passwords}}")
    }

    pub fn registry_with(auth: &str) -> Self {
        Self::start(|dir, port| {
            let config =
                fill(fixture!("servers/registry.yml"), &[("folder", &dir.display()), ("port", &port), ("auth", &auth)]);
            write(dir.join("config.yml"), config);
            let mut registry = Command::new("docker-registry");
            registry.args(["serve", "config.yml"]);
            registry
        })
    }

    /// With the bucket `releases`, which anyone may read.
    pub fn minio() -> Self {
        let daemon = Self::start(|dir, port| {
            let mut minio = Command::new("minio");
            minio.env("HOME", dir).env("MINIO_ROOT_USER", USER).env("MINIO_ROOT_PASSWORD", PASSWORD);
            minio.envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
            minio.args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}"), "data"]);
            minio
        });
        daemon.put_bucket(None, "");
        daemon.put_bucket(Some("policy"), fixture!("servers/public-bucket.json"));
        daemon
    }

    /// Creates MinIO's bucket, or sets one of its subresources.
    fn put_bucket(&self, subresource: Option<&str>, body: &str) {
        let credentials = rusty_s3::Credentials::new(USER, PASSWORD);
        let endpoint = self.url().parse().unwrap();
        let bucket = rusty_s3::Bucket::new(endpoint, rusty_s3::UrlStyle::Path, "releases", "us-east-1").unwrap();
        let mut action = bucket.create_bucket(&credentials);
        if let Some(name) = subresource {
            action.query_mut().insert(name, "");
        }
        let url = action.sign(Duration::from_secs(600));
        let request = http::Request {
            method: "PUT".into(),
            path: format!("{}?{}", url.path(), url.query().unwrap()),
            headers: vec![("host".into(), url.authority().into()), ("content-length".into(), body.len().to_string())],
            body: body.into(),
        };
        // It listens before it is ready.
        wait_until("MinIO to accept its bucket", || request.forward(self.port).starts_with(b"HTTP/1.1 2"));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Gives the named destinations the servers' credentials.
pub fn logged_in(mut command: Command, names: &[&str]) -> Command {
    for name in names {
        command
            .env(format!("XTASK_DIST_{}_USERNAME", name.to_uppercase()), USER)
            .env(format!("XTASK_DIST_{}_PASSWORD", name.to_uppercase()), PASSWORD);
    }
    command
}
