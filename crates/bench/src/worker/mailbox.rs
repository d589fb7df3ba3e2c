//! Messages between rank 0 and one other rank, as files in a folder that both see.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Fault;

pub const POLL_PERIOD: Duration = Duration::from_millis(10);
const GREETING_PREFIX: &str = "hello-";

/// How a relay announces itself. Its mailbox has a fresh name, so no message of an earlier run is in it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub rank: usize,
    pub node: String,
    pub mailbox: u64,
}

impl Greeting {
    pub fn file_name(&self) -> String {
        format!("{GREETING_PREFIX}{}", self.rank)
    }

    /// Leaves the greeting and makes the mailbox, unless they are there.
    pub fn leave(&self, folder: &Path) -> io::Result<()> {
        let mailbox = Mailbox::of_relay(folder, self);
        fs::create_dir_all(mailbox.incoming)?;
        fs::create_dir_all(mailbox.outgoing)?;
        let path = folder.join(self.file_name());
        if Self::files(folder).contains(&path) { Ok(()) } else { write(&path, self) }
    }

    pub fn files(folder: &Path) -> Vec<PathBuf> {
        let names = list(folder).into_iter().filter(|name| name.starts_with(GREETING_PREFIX));
        names.map(|name| folder.join(name)).collect()
    }
}

pub struct Mailbox {
    incoming: PathBuf,
    outgoing: PathBuf,
    received: u64,
    sent: u64,
}

impl Mailbox {
    pub fn of_relay(folder: &Path, greeting: &Greeting) -> Self {
        let [incoming, outgoing] =
            ["to", "from"].map(|way| folder.join(format!("{way}-{:x}", greeting.mailbox)));
        Self { incoming, outgoing, received: 0, sent: 0 }
    }

    pub fn of_conductor(folder: &Path, greeting: &Greeting) -> Self {
        let relay = Self::of_relay(folder, greeting);
        Self { incoming: relay.outgoing, outgoing: relay.incoming, ..relay }
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<(), Fault> {
        write(&self.outgoing.join(self.sent.to_string()), message).map_err(|error| {
            Fault::failed(format!("cannot write to the shared folder {}: {error}", self.outgoing.display()))
        })?;
        self.sent += 1;
        Ok(())
    }

    /// The next message in order, if it has come.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let name = self.received.to_string();
        let path = list(&self.incoming).contains(&name).then(|| self.incoming.join(name))?;
        let message = read(&path)?;
        let _ = fs::remove_file(path);
        self.received += 1;
        Some(message)
    }
}

/// Files are found by listing, because NFS remembers for many seconds that a name was absent.
fn list(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// A reader sees the whole message or none of it.
fn write(path: &Path, message: &impl Serialize) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}", path.file_name().unwrap_or_default().display()));
    fs::write(&draft, serde_json::to_vec(message)?)?;
    fs::rename(draft, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_arrive_once_in_order_and_never_from_an_earlier_run() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new] = [1, 2].map(|mailbox| Greeting { rank: 1, node: String::new(), mailbox });
        old.leave(folder.path()).unwrap();
        Mailbox::of_conductor(folder.path(), &old).send(&99).unwrap();
        new.leave(folder.path()).unwrap();
        let mut conductor = Mailbox::of_conductor(folder.path(), &new);
        (0..12).for_each(|number| conductor.send(&number).unwrap());
        let mut relay = Mailbox::of_relay(folder.path(), &new);
        assert!(std::iter::from_fn(|| relay.receive::<u32>()).eq(0..12));
    }
}
