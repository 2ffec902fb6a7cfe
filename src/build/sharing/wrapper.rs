//! What this program does when Cargo starts it as its rustc wrapper.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};

use super::call::{Call, Kind};
use super::inputs::Inputs;
use super::macros::Reach;
use super::outputs::{self, Outputs};
use super::settings::Settings;
use super::store::{self, Entry, Record};
use super::{assembly, key};
use crate::binary::objects;
use crate::os;
use crate::sys::crc::SizeAndCrc;
use crate::sys::digest::Sha256;
use crate::sys::{file_digest, files, process};

/// Does the wrapper's work, if the process with these `words` was started as one. Gives whether rustc succeeded.
pub fn act_as_rustc(words: &[OsString]) -> Option<Result<bool>> {
    let (program, command) = words.split_first()?;
    Some(Settings::of_program(Path::new(program))?.and_then(|settings| wrap(command, &settings)))
}

/// Runs `command`, which is usually rustc and its arguments, or gives its result from the store.
fn wrap(command: &[OsString], settings: &Settings) -> Result<bool> {
    let adjusted = outputs::without_placeholders(command);
    let pass_on = || -> Result<bool> {
        let error = os::replace_process(&mut with_users_wrapper(&adjusted, settings)?);
        Err(error).with_context(|| format!("cannot run {:?}", adjusted[0]))
    };
    let words: Option<Vec<String>> = command.iter().map(|word| word.to_str().map(str::to_owned)).collect();
    let Some([rustc, arguments @ ..]) = words.as_deref() else { return pass_on() };
    let call = Call::parse(arguments);
    let Some(kind) = call.kind else { return pass_on() };
    if !call.out_dir.starts_with(&settings.target_dir) {
        return pass_on();
    }

    let outputs = Outputs::of(&call, kind);
    let reach = Reach::of_call(&call);
    let unit = Unit { settings, call: &call, command: &adjusted, outputs, reach, expansion: OnceCell::new() };
    unit.clear()?;
    match call.can_be_shared().then(|| key::of(&call, rustc, settings)) {
        Some(Ok(key)) => unit.share(&settings.store.join(key.short())),
        _ => pass_on(),
    }
}

fn with_users_wrapper(command: &[OsString], settings: &Settings) -> Result<Command> {
    let wrapper = settings.users_wrapper.clone().map(OsString::from);
    process::command(wrapper.iter().chain(command))
}

/// One crate that Cargo wants compiled.
#[derive(Debug)]
struct Unit<'a> {
    settings: &'a Settings,
    call: &'a Call,
    /// rustc and its arguments.
    command: &'a [OsString],
    outputs: Outputs,
    reach: Reach,
    expansion: OnceCell<Option<Expansion>>,
}

/// A crate's code after its macros have run.
#[derive(Clone, Copy, Debug)]
struct Expansion {
    digest: Sha256,
    /// Whether it has neither the variant's work directory, nor assembly that reads a file.
    can_be_shared: bool,
}

impl Unit<'_> {
    /// Removes what an earlier call has left, and notes what a library's dependents get through it.
    fn clear(&self) -> Result<()> {
        self.outputs.remove()?;
        if self.outputs.kind == Kind::Library {
            self.reach.write_for_library(&self.outputs.main)?;
        }
        Ok(())
    }

    /// Takes the crate from the store's directory for its key, or else compiles it and adds it there.
    fn share(&self, key_dir: &Path) -> Result<bool> {
        if self.restore_from(key_dir)? {
            return Ok(true);
        }
        let _turn = take_turn(&key_dir.join(store::LOCK));
        if self.restore_from(key_dir)? {
            return Ok(true);
        }
        let started = SystemTime::now();
        let (status, messages) = self.compile()?;
        if status.code().is_none() {
            bail!("rustc was ended ({status})");
        }
        if status.success() {
            let is_blind =
                self.outputs.kind == Kind::ProcMacro && self.reach.is_blind(&self.outputs.object()).unwrap_or(false);
            files::remove(&self.outputs.object())?;
            self.note_blindness(is_blind)?;
            // A crate that cannot be stored is compiled again by the next variant.
            let _ = self.record(started, is_blind, messages).and_then(|record| record.add(key_dir, &self.outputs));
        }
        Ok(status.success())
    }

    /// Returns the crate's name for the log. That of every build script is the same, so its package is named instead.
    fn name(&self) -> String {
        match (self.outputs.kind, std::env::var("CARGO_PKG_NAME")) {
            (Kind::BuildScript, Ok(package)) => format!("the build script of {package}"),
            _ => self.call.crate_name.clone(),
        }
    }

    fn note_blindness(&self, is_blind: bool) -> Result<()> {
        if self.outputs.kind == Kind::ProcMacro {
            Reach::write_for_macro(&self.outputs.main, is_blind)?;
        }
        Ok(())
    }

    /// Returns whether an entry was made from the same inputs, and has been put in place.
    fn restore_from(&self, key_dir: &Path) -> Result<bool> {
        for entry in Entry::all_in(key_dir) {
            let Record { inputs, expansion, is_blind, messages, .. } = &entry.record;
            let expands_alike = |digest| self.expansion().is_some_and(|own| own.digest == digest);
            if !inputs.hold(self.call, self.settings) || !expansion.is_none_or(expands_alike) {
                continue;
            }
            if entry.restore(&self.outputs).is_err() {
                self.clear()?;
                continue;
            }
            self.note_blindness(*is_blind)?;
            fs_err::write(&self.outputs.dep_info, inputs.to_dep_info(&self.outputs.main, self.settings))?;
            pass_to_cargo(&format!("      Shared {}", self.name()))?;
            for message in messages {
                pass_to_cargo(&self.settings.own(message))?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Runs rustc, and returns how it ended and what it had to say about the code.
    fn compile(&self) -> Result<(ExitStatus, Vec<String>)> {
        let mut command = with_users_wrapper(self.command, self.settings)?;
        if self.outputs.kind == Kind::ProcMacro {
            command.arg("--emit=obj");
        }
        let mut rustc = command.stderr(Stdio::piped()).spawn()?;
        let mut messages = Vec::new();
        for line in BufReader::new(rustc.stderr.take().context("rustc has no stderr")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            // Cargo starts a dependent as soon as it hears that the metadata is written.
            pass_to_cargo(&line)?;
            if !line.contains(r#""artifact":"#) {
                messages.push(self.settings.neutral(&line));
            }
        }
        Ok((rustc.wait()?, messages))
    }

    /// Describes what rustc has just compiled. Fails if that may depend on more than the record can tell.
    fn record(&self, started: SystemTime, is_blind: bool, messages: Vec<String>) -> Result<Record> {
        let mut identifying = self.outputs.main.clone();
        if self.outputs.kind == Kind::Library {
            ensure!(!has_native_code(&self.outputs.main)?, "it has a native library in it");
            identifying = self.outputs.metadata();
        }
        let inputs = Inputs::read(&self.outputs.dep_info, self.call, self.settings, started)?;
        ensure!(
            !self.reach.may_assemble_files && !inputs.may_assemble_files(self.settings),
            "its assembly reads a file"
        );
        let mut expansion = None;
        if self.reach.may_see_variant || inputs.show_work_dir(self.settings) {
            let own = self.expansion().context("rustc does not show its expansion")?;
            ensure!(own.can_be_shared, "its code names the work directory, or has assembly that reads a file");
            expansion = self.reach.may_see_variant.then_some(own.digest);
        }
        let compiled = SizeAndCrc::of_file(&self.outputs.main)?;
        Ok(Record { inputs, expansion, compiled, identity: file_digest::sha256(&identifying)?, is_blind, messages })
    }

    /// Has rustc run the crate's macros in this variant's environment, in which a procedural one may read anything.
    fn expansion(&self) -> Option<Expansion> {
        *self.expansion.get_or_init(|| {
            let words = self.command.iter().filter(|word| !word.as_encoded_bytes().starts_with(b"--emit="));
            let mut rustc = process::command(words).ok()?;
            // This allows an unstable option for this one crate, in a run that compiles nothing.
            rustc.env("RUSTC_BOOTSTRAP", &self.call.crate_name).arg("-Zunpretty=expanded");
            let printed = rustc.stderr(Stdio::null()).output().ok().filter(|printed| printed.status.success())?;
            // Unlike the rest of its path, the directory's name has nothing that a string literal would escape.
            let has_work_dir =
                memchr::memmem::find(&printed.stdout, files::name(&self.settings.work).as_bytes()).is_some();
            let can_be_shared = !has_work_dir && !assembly::reads_files(&printed.stdout);
            Some(Expansion { digest: Sha256::of(&printed.stdout), can_be_shared })
        })
    }
}

/// Returns whether rustc has copied a static library into an rlib, which it finds without saying where.
fn has_native_code(rlib: &Path) -> Result<bool> {
    let bytes = files::map(rlib)?;
    let is_rusts = |name: &str| name.starts_with("lib.rmeta") || name.ends_with(".rcgu.o");
    Ok(!objects::members(&bytes)?.iter().all(|member| is_rusts(&member.name)))
}

/// Takes the lock at `path`, or else waits until the variant that has it is done, and returns `None`.
///
/// So variants in which a crate turns out to differ wait for the first, and not each for all the others.
fn take_turn(path: &Path) -> Option<File> {
    files::create_parent(path).ok()?;
    let file = File::options().create(true).read(true).append(true).open(path).ok()?;
    if file.try_lock().is_ok() {
        return Some(file);
    }
    // SAFETY: Cargo has left the descriptors that it names open for this process, which has closed none of them.
    let job_server = unsafe { jobserver::Client::from_env() };
    // The job's slot is lent for the time, or else every core but one would wait.
    let lender = job_server.filter(|server| server.release_raw().is_ok());
    let _ = file.lock_shared();
    drop(file);
    lender?.acquire_raw().ok()?;
    None
}

fn pass_to_cargo(line: &str) -> io::Result<()> {
    io::stderr().write_all(format!("{line}\n").as_bytes())
}
